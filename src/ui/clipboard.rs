//! What the panes copy: a line, a packet, or the bytes that Enter sends.

use super::app::{ActionResult, App, Effect};
use crate::model::{PacketNo, Refusal, units};

/// Terminals drop a larger clipboard request without a word.
const MAX_COPY: usize = 24 << 10;

pub(super) fn copy_line(app: &mut App, line: Option<String>) -> ActionResult {
    let line = line.ok_or("there is no line to copy")?;
    app.effects.push(Effect::Copy(line));
    app.show_message("copied the line");
    Ok(())
}

pub(super) fn copy_packet(app: &mut App, number: Option<PacketNo>) -> ActionResult {
    let detail = number.and_then(|number| app.data.packet(number));
    copy_bytes(app, &detail.ok_or("there is no packet to copy")?.bytes)
}

pub(super) fn copy_selection(app: &mut App) -> ActionResult {
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let bytes = data.preview(&view.choice.selection())?;
    copy_bytes(app, &bytes)
}

fn copy_bytes(app: &mut App, bytes: &[u8]) -> ActionResult {
    if bytes.len() > MAX_COPY {
        let why = "that is too much for a terminal's clipboard; :export FILE.jsonl has every packet's hex";
        return Err(why.into());
    }

    app.effects.push(Effect::Copy(units::hex_bytes(bytes)));
    app.show_message(format!(
        "copied {} as hex",
        units::count(bytes.len(), "byte")
    ));
    Ok(())
}
