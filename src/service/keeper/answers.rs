//! What a keeper does for each request of a console. It goes on reading the applications whenever it waits for one.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use socket2::Socket;

use super::awaited::Expected;
use super::control::{Control, Reply, Request};
use super::process::Keeper;
use super::stream::Stream;

impl Keeper {
    pub(super) fn answer(&mut self, caller: Socket) -> io::Result<()> {
        let (control, request) = self.while_serving(|| Control::accept(caller))?;
        // A first reply is small, so sending it does not block.
        match (request, &mut self.stand_in) {
            // The pid is 0 if the caller is in another pid namespace, where we cannot see it exit.
            (Request::AwaitProgram, Some(stand_in)) if control.peer.pid > 0 => {
                stand_in
                    .awaited
                    .extend(vec![Expected::new(control.peer.pid)]);
                control.send(&Reply::Done, None)
            }
            (Request::ShareListener, Some(stand_in)) => {
                stand_in.is_shared = true;
                control.send(&Reply::Done, Some(&stand_in.listener))
            }
            (Request::AwaitProgram | Request::ShareListener, _) => {
                control.send(&Reply::NotListening, None)
            }
            (Request::StopListening | Request::TakeConnections, stand_in) => {
                if let Some(stand_in) = stand_in {
                    control.send(&Reply::Awaiting(stand_in.awaited.list()), None)?;
                }
                self.stand_in = None;

                if let Request::TakeConnections = request {
                    self.offer_all(&control)?;
                }
                let left = self.held.iter().filter(|held| held.is_ours).count();
                self.while_serving(|| control.send(&Reply::NoMore { left }, None))
            }
        }
    }

    fn offer_all(&mut self, control: &Control) -> io::Result<()> {
        let streams = self.held.iter().flat_map(|held| &held.stream);
        let wait = streams
            .map(Stream::time_to_answer)
            .max()
            .unwrap_or_default();
        self.while_serving(|| {
            std::thread::sleep(wait);
            Ok(())
        })?;

        // No connection is accepted from here on, so a descriptor's number names one connection.
        for fd in Vec::from_iter(self.held.iter().map(|held| held.socket.as_raw_fd())) {
            let Some((index, stream)) = self.attachable(fd) else {
                continue;
            };
            let (socket, outline) = (self.held[index].socket.try_clone()?, stream.outline());
            self.while_serving(|| control.offer(&socket, outline))?;

            // Meanwhile the application may have sent more, or gone.
            let mut reply = Reply::Withdrawn;
            if let Some((index, stream)) = self.attachable(fd) {
                reply = Reply::Released(stream.conversation());
                self.held.remove(index);
            }
            self.while_serving(|| control.send(&reply, None))?;
        }
        Ok(())
    }

    /// The connection's place in `held`, and its stream, if a console can have it.
    fn attachable(&self, fd: RawFd) -> Option<(usize, &Stream)> {
        let index = self
            .held
            .iter()
            .position(|held| held.is_ours && held.socket.as_raw_fd() == fd)?;
        Some((index, self.held[index].stream.as_ref()?))
    }
}
