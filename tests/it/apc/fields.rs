//! What the Traffic screen shows of a gator capture's frames, and how they are filtered.

use gatorscope::wire::Framing;
use gatorscope::wire::apc::{Block, FrameType};

use super::frames::{frame, perf_data, read_frames, summary};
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

#[test]
fn a_perf_sample_has_its_pid_its_tid_and_its_call_stack() {
    // Two events with an identifier, an ip, a thread, a time and a call chain. Only the clock's stacks are counted.
    let event = |config| [48 << 32 | 1, config, 1_000_000, 0x1_0027, 0, 0].map(u64::to_le_bytes);
    let mut block = Block::default();
    block
        .attribute(event(0).as_flattened(), 30)
        .attribute(event(2).as_flattened(), 32)
        .keys(&[(500, 30), (501, 32)]);
    let attrs = frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat());

    for id in [500, 501] {
        let ip = 0xffff_ffff_8100_1234_u64 as i64;
        let chain = [5, -128, ip, -512, 0x40_1a2b, 0x40_2000];
        let words = [
            88 << 48 | 1 << 32 | 9,
            id,
            ip,
            4243 << 32 | 4242,
            1_500_000_000,
        ];
        let sample = perf_data(words.into_iter().chain(chain));
        let mut console = traffic(&[summary(), attrs.clone(), sample]);
        console.press("G\tz").lacks("other words");
        for field in [
            "pid  4242",
            "tid  4243",
            "ip  0xffffffff81001234",
            "time  1.500000000 s",
            "in  the kernel",
            "in  user code",
            "at  0x401a2b",
            "called from  0x402000",
        ] {
            console.shows(field);
        }
    }
}
