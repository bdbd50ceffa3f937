//! What the Traffic screen shows of a gator capture's frames, and how they are filtered.

use gatorscope::wire::Framing;
use gatorscope::wire::apc::FrameType;

use super::frames::{frame, read_frames, summary};
use crate::support::*;

fn traffic(frames: &[Vec<u8>]) -> Console {
    let mut console = Console::new(&read_frames(frames).into_shared(), 140, 40);
    console.press("4");
    console
}

#[test]
fn a_filter_by_kind_looks_inside_frames_that_carry_arm_nn() {
    let stream = packets::timeline(&["in", "conv", "out"], &[vec![1, 500, 1]]);
    let mut frames = vec![summary()];
    for packet in Framing::ArmnnLittle.packets(&stream) {
        frames.push(frame(FrameType::EXTERNAL, &[&[0x7e], packet].concat()));
    }

    let mut console = traffic(&frames);
    console
        .press("/kind:timeline\r")
        .shows("timeline messages:")
        .lacks("stream metadata:")
        .lacks("uptime");
    console
        .press("\x1b/!kind:timeline\r")
        .lacks("timeline messages:")
        .shows("stream metadata:")
        .shows("uptime");
    console
        .press("\x1b/kind:external\r")
        .shows("timeline messages:")
        .shows("stream metadata:");
}
