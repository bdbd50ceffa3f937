//! Captures in a protocol that is newer or older than those we know.

use gatorscope::wire::apc::{Block, FrameType, Summary};

use super::frames::{frame, polled};
use crate::support::*;

#[test]
fn a_newer_protocol_is_a_hole_only_if_a_frame_cannot_be_read() {
    let mut block = Block::default();
    block.summary(&Summary {
        monotonic_ns: Some(0),
        ..Summary::default()
    });
    let whole = [frame(FrameType::SUMMARY, block.bytes()), polled(1, 5)].concat();
    let found = |protocol: u32, frames: &[&[u8]]| {
        let scratch = Scratch::new();
        let counters = r#"<counters><counter key="0x4" type="a"/></counters>"#;
        scratch.write(
            "captured.xml",
            format!(r#"<captured type="Perf" protocol="{protocol}">{counters}</captured>"#),
        );
        scratch.write("events.xml", r#"<events><category name="A"><event counter="a" title="A" name="a"/></category></events>"#);
        scratch.write("0000000000", frames.concat());
        let engine = load(&[scratch.path("")], HISTORY);
        let findings = only(&engine).target.findings.iter();
        let kinds = Vec::from_iter(findings.map(|finding| finding.kind.name())).join(" ");
        let warnings = run(&["export", &scratch.path(""), "-o", &scratch.path("out.csv")]).errors;
        (kinds, warnings.contains("warning"))
    };

    let new_type = frame(FrameType(40), &[1]);
    let new_message = frame(FrameType::PERF_ATTRS, &[0, 40]);
    assert_eq!(found(990, &[&whole]), ("newer-version".into(), false));
    assert_eq!(
        found(990, &[&whole, &new_type]),
        ("newer-version unknown-version".into(), true)
    );
    assert_eq!(
        found(990, &[&whole, &new_message]),
        ("newer-version malformed".into(), true)
    );
    assert_eq!(
        found(18, &[&polled(1, 5)]),
        ("unknown-version".into(), true)
    );
}
