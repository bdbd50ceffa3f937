//! A launched program's output, as lines of the log.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::rc::Rc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::dispatcher::Dispatcher;
use super::now;
use crate::model::text::{self, MAX_TEXT};
use crate::store::Topic;

/// How many of a failed program's lines are repeated when the user quits.
const LAST_LINES: usize = 10;

/// The last lines that a program has printed, oldest first.
pub(super) type LastLines = Rc<RefCell<VecDeque<String>>>;

/// Logs what the program writes to its pseudo-terminal.
pub(super) async fn log_lines(
    pty: AsyncFd<File>,
    dispatcher: Rc<Dispatcher>,
    last_lines: LastLines,
) {
    let (mut buffer, mut unfinished) = ([0; 4096], Vec::new());
    loop {
        // When the program's side of a pseudo-terminal closes, a read fails instead of returning 0.
        let len = pty
            .async_io(Interest::READABLE, |mut pty| pty.read(&mut buffer))
            .await
            .unwrap_or(0);
        unfinished.extend_from_slice(&buffer[..len]);
        let whole = memchr::memrchr2(b'\n', b'\r', &unfinished).map_or(0, |last| last + 1);
        let whole = if len == 0 || unfinished.len() - whole > 4 * MAX_TEXT {
            unfinished.len()
        } else {
            whole
        };
        dispatcher.with_engine(|engine| {
            for line in unfinished[..whole]
                .split(|byte| b"\r\n".contains(byte))
                .filter(|line| !line.is_empty())
            {
                let line = strip_ansi_escapes::strip_str(
                    String::from_utf8_lossy(line).replace('\t', "    "),
                );
                let line = text::clean(line.as_bytes());
                engine.note(now(), Topic::Output, &line);

                let mut last_lines = last_lines.borrow_mut();
                if last_lines.len() == LAST_LINES {
                    last_lines.pop_front();
                }
                last_lines.push_back(line);
            }
        });
        unfinished.drain(..whole);
        if len == 0 {
            return;
        }
        tokio::task::yield_now().await;
    }
}
