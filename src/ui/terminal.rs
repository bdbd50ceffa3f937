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

/// Whether we have changed the terminal's modes, and not yet restored them.
static IS_OURS: AtomicBool = AtomicBool::new(false);

/// Asks for mouse buttons and the wheel, in SGR form. crossterm's `EnableMouseCapture` would also report every
/// movement.
const ENABLE_MOUSE: &[u8] = b"\x1b[?1000h\x1b[?1006h";

/// A writer to the terminal that bypasses `Stdout`'s lock, which a thread stuck in a write would hold for ever.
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

/// Leaves raw mode. Unlike [`restore_terminal`] it writes nothing, so a stalled terminal cannot block it.
pub(crate) fn release_terminal() {
    disable_raw_mode().unwrap_or_default();
}
