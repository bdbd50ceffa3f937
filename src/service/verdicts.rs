//! What the preloaded library says of each application, which it can do even where Arm NN stays silent.

use std::cell::RefCell;
use std::io::{self, Read};
use std::rc::Rc;

use socket2::Socket;
use tokio::io::unix::AsyncFd;

use super::connection::watch;
use super::dispatcher::Dispatcher;
use crate::net::Address;
use crate::preload::{VERDICT_SUFFIX, Verdict};
use crate::store::Topic;

const ALL: [Verdict; 4] = [
    Verdict::Profiled,
    Verdict::FileOnly,
    Verdict::UnknownOptions,
    Verdict::UnknownBuffers,
];

/// The socket that takes the verdicts, and each sort that has come.
pub(super) struct Verdicts {
    socket: AsyncFd<Socket>,
    heard: RefCell<Vec<Verdict>>,
    dispatcher: Rc<Dispatcher>,
}

impl Verdicts {
    /// `name` is the one that Arm NN dials.
    pub(crate) fn listen(name: &str, dispatcher: &Rc<Dispatcher>) -> io::Result<Rc<Self>> {
        let socket = Address::Padded(format!("{name}{VERDICT_SUFFIX}")).receive_datagrams()?;
        socket.set_nonblocking(true)?;
        let verdicts = Rc::new(Self {
            socket: watch(socket)?,
            heard: RefCell::default(),
            dispatcher: Rc::clone(dispatcher),
        });

        let reader = Rc::clone(&verdicts);
        dispatcher.spawn(async move {
            while let Ok(mut ready) = reader.socket.readable().await {
                if !reader.read_one() {
                    ready.clear_ready();
                }
                tokio::task::yield_now().await;
            }
        });
        Ok(verdicts)
    }

    /// Each sort that has come, up to now.
    pub(crate) fn heard(&self) -> Vec<Verdict> {
        /// As many as the kernel queues.
        const MOST_WAITING: usize = 512;
        for _ in 0..MOST_WAITING {
            if !self.read_one() {
                break;
            }
        }
        self.heard.borrow().clone()
    }

    fn read_one(&self) -> bool {
        let mut code = [u8::MAX];
        if self.socket.get_ref().read(&mut code).is_err() {
            return false;
        }
        if let Some(verdict) = ALL.into_iter().find(|verdict| *verdict as u8 == code[0])
            && !self.heard.borrow().contains(&verdict)
        {
            self.heard.borrow_mut().push(verdict);
            if let Some(warning) = warning(verdict) {
                self.dispatcher.note(Topic::Warning, warning);
            }
        }
        true
    }
}

fn warning(verdict: Verdict) -> Option<String> {
    let unknown = |why| {
        format!(
            "an application has an Arm NN that the preloaded library does not recognise ({why}), so nothing in it \
             was changed. To profile it, set m_EnableProfiling in its CreationOptions"
        )
    };
    match verdict {
        Verdict::Profiled => None,
        Verdict::FileOnly => Some(
            "an application sets m_FileOnly, so its profile goes to its own m_OutgoingCaptureFile and not here; \
             gatorscope opens that file"
                .into(),
        ),
        Verdict::UnknownOptions => Some(unknown("its options are laid out otherwise")),
        Verdict::UnknownBuffers => Some(unknown("its buffers are out of reach, as with -Bsymbolic")),
    }
}
