//! Taking over the terminal, and giving it back however we end.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste};
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};

static IS_OURS: AtomicBool = AtomicBool::new(false);

/// Buttons and the wheel, in SGR form. crossterm's own request also reports every movement.
const ENABLE_MOUSE: &[u8] = b"\x1b[?1000h\x1b[?1006h";

/// The terminal without `Stdout`'s lock, which a thread stuck in a write would hold for ever.
pub(super) fn output() -> io::Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(
        64 << 10,
        io::stdout().as_fd().try_clone_to_owned()?.into(),
    ))
}

pub(super) fn take_over(mouse: bool) -> io::Result<()> {
    enable_raw_mode()?;
    IS_OURS.store(true, Ordering::SeqCst);
    let mut out = output()?;
    out.write_all(if mouse { ENABLE_MOUSE } else { b"" })?;
    execute!(
        out,
        EnterAlternateScreen,
        EnableBracketedPaste,
        cursor::Hide
    )
}

/// Undoes every mode that we set. It does nothing the second time.
pub fn restore_terminal() {
    if IS_OURS.swap(false, Ordering::SeqCst) {
        release_terminal();
        let undo = |mut out: BufWriter<File>| {
            execute!(
                out,
                DisableMouseCapture,
                DisableBracketedPaste,
                LeaveAlternateScreen,
                cursor::Show
            )
        };
        // A terminal that has gone needs no restoring.
        output().and_then(undo).unwrap_or_default();
    }
}

/// As much as can be restored without writing, which a stalled terminal would block.
pub(crate) fn release_terminal() {
    disable_raw_mode().unwrap_or_default();
}
