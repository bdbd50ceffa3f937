//! `gatorscope relay`: accepts Arm NN applications locally, and forwards their streams to a console over TCP.
//!
//! The relay never closes an application's socket, and writes only whole packets to it, since either could abort it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::descriptors::SpareDescriptors;
use super::keeper;
use super::signals::{SignalEvent, Signals};
use crate::model::Selection;
use crate::net::Address;
use crate::wire::armnn::encode::Encoder;
use crate::wire::armnn::{self, Layout};
use crate::wire::{ByteOrder, Framing, Piece, Reader, Splitter};

/// The most bytes that may wait for the network. Beyond this we stop reading, and the application's socket fills up.
const QUEUE: usize = 64 << 20;
/// How long the console has to close its side, once the application's last bytes are on their way.
const LAST_WORDS: Duration = Duration::from_secs(30);

/// One application's connection, and what the console has switched on in it.
struct Application {
    socket: UnixStream,
    order: Cell<ByteOrder>,
    is_sampling: Cell<bool>,
    has_timeline: Cell<bool>,
}

pub(super) async fn run(
    listener: Socket,
    console: Address,
    signals: &Signals,
    log: fn(&str),
) -> io::Result<usize> {
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(OwnedFd::from(listener).into())?;
    let applications = Rc::new(RefCell::new(BTreeMap::new()));
    let spare = SpareDescriptors::take();
    let mut tasks = tokio::task::JoinSet::new();

    let mut number = 0_u64;
    loop {
        let socket = tokio::select! {
            event = signals.next() => match event {
                SignalEvent::Terminate(_) => break,
                SignalEvent::Suspend | SignalEvent::ChildChanged => continue,
            },
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let Ok((socket, _)) = socket else {
            // We have probably run out of descriptors. The connection stays in the backlog until one is free.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };

        number += 1;
        let application = Rc::new(Application::new(socket));
        applications
            .borrow_mut()
            .insert(number, Rc::clone(&application));
        let applications = Rc::clone(&applications);
        let console = console.clone();
        tasks.spawn_local(async move {
            application
                .serve(console, |line| log(&format!("[{number}] {line}")))
                .await;
            applications.borrow_mut().remove(&number);
        });
    }

    tasks.shutdown().await;
    drop(spare);
    let applications = applications.take();
    for application in applications.values() {
        application.undo();
    }
    let sockets: Vec<_> = applications
        .values()
        .map(|application| application.socket.as_fd())
        .collect();
    let handed_over = keeper::hand_over(&sockets)?;
    drop(applications);

    let listener = Socket::from(OwnedFd::from(listener.into_std()?));
    listener.shutdown(std::net::Shutdown::Read)?;
    Ok(handed_over + keeper::hand_over_waiting(&listener)?)
}

async fn dial(console: Address) -> io::Result<TcpStream> {
    let socket = tokio::task::spawn_blocking(move || console.connect()).await??;
    socket.set_nonblocking(true)?;
    TcpStream::from_std(socket.into())
}

impl Application {
    fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            order: Cell::default(),
            is_sampling: Cell::new(false),
            has_timeline: Cell::new(false),
        }
    }

    /// Returns when the application has gone.
    async fn serve(&self, console: Address, log: impl Fn(&str)) {
        let carried = match dial(console.clone()).await {
            Ok(stream) => {
                log(&format!("an application is connected to {console}"));
                self.carry(stream)
                    .await
                    .map_err(|why| format!("lost {console}: {why}"))
            }
            Err(why) => Err(format!("cannot connect to {console}: {why}")),
        };
        if let Err(why) = carried {
            log(&format!(
                "{why}. The application carries on, and what it sends is discarded"
            ));
            self.undo();
            let mut discarded = vec![0; 64 << 10];
            while self.read(&mut discarded).await > 0 {}
        }
        log("the application has gone");
    }

    /// Reads from the application. Returns 0 at the end of the stream, or on any error.
    async fn read(&self, buffer: &mut [u8]) -> usize {
        tokio::task::consume_budget().await;
        while self.socket.readable().await.is_ok() {
            match self.socket.try_read(buffer) {
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => {}
                other => return other.unwrap_or(0),
            }
        }
        0
    }

    /// Fails if the console goes before the application does.
    async fn carry(&self, mut console: TcpStream) -> io::Result<()> {
        let (mut from_console, mut to_console) = console.split();
        let (queued, mut queue) = tokio::io::duplex(QUEUE);
        let has_left = Cell::new(false);

        let fill = async {
            let (mut buffer, mut start) = (vec![0; 64 << 10], Vec::new());
            while let len @ 1.. = self.read(&mut buffer).await {
                self.learn_order(&mut start, &buffer[..len]);
                queue.write_all(&buffer[..len]).await?;
            }
            has_left.set(true);
            queue.shutdown().await
        };
        let send = async {
            let mut queued = tokio::io::BufReader::with_capacity(64 << 10, queued);
            tokio::io::copy_buf(&mut queued, &mut to_console).await?;
            to_console.shutdown().await?;
            tokio::time::sleep(LAST_WORDS).await;
            Ok(())
        };
        let receive = async {
            let (mut buffer, mut splitter) = (vec![0; 16 << 10], None);
            while let len @ 1.. = from_console.read(&mut buffer).await? {
                // The console sends only after the application's metadata, so the byte order is known by then.
                let splitter =
                    splitter.get_or_insert_with(|| Splitter::new(Framing::armnn(self.order.get())));
                splitter.feed(&buffer[..len], |piece| self.forward(piece));
            }
            if has_left.get() {
                Ok(())
            } else {
                Err(io::Error::other("the console has closed the connection"))
            }
        };
        tokio::select! {
            sent = async { tokio::try_join!(fill, send) } => sent.map(drop),
            received = receive => received,
        }
    }

    /// `start` gathers the stream's first bytes, which hold the magic number.
    fn learn_order(&self, start: &mut Vec<u8>, bytes: &[u8]) {
        const WITH_MAGIC: usize = 12;
        if start.len() < WITH_MAGIC {
            start.extend(bytes.iter().take(WITH_MAGIC));
            self.order.set(
                Framing::ArmnnStart
                    .revealed_by(start)
                    .map(Framing::order)
                    .unwrap_or_default(),
            );
        }
    }

    fn forward(&self, piece: Piece<'_>) {
        let Piece::Packets {
            framing: framing @ (Framing::ArmnnLittle | Framing::ArmnnBig),
            bytes,
            ..
        } = piece
        else {
            return;
        };
        for packet in framing.packets(bytes) {
            let r = &mut Reader::quiet(packet, framing.order());
            match armnn::header(r).ok().and_then(Layout::of) {
                Some(Layout::ActivateTimeline) => self.has_timeline.set(true),
                Some(Layout::DeactivateTimeline) => self.has_timeline.set(false),
                Some(Layout::PeriodicSelection) => {
                    let selection = armnn::counters::periodic_selection(r);
                    self.is_sampling
                        .set(selection.as_ref().is_ok_and(Selection::is_sampling));
                }
                _ => {}
            }
        }
        self.write(bytes);
    }

    /// Switches off what the console had switched on.
    fn undo(&self) {
        let mut encoder = Encoder::new(self.order.get());
        if self.has_timeline.take() {
            encoder.bare(Layout::DeactivateTimeline);
        }
        if self.is_sampling.take() {
            encoder.bare(Layout::PeriodicSelection);
        }
        self.write(&encoder.take());
    }

    /// Writes the packets whole or not at all. If the application's socket is full, they are dropped, and the console
    /// then reports an unanswered request.
    fn write(&self, packets: &[u8]) {
        if (1..=armnn::MAX_WRITE).contains(&packets.len()) {
            socket2::SockRef::from(&self.socket)
                .send(packets)
                .unwrap_or_default();
        }
    }
}
