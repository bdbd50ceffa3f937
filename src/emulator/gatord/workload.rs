//! Synthetic perf samples of a made-up camera recorder. All its samples are in the kernel, whose symbols are part of
//! the capture, so its functions can be named without any ELF file.

use std::time::Duration;

use crate::model::Timestamp;
use crate::wire::apc::{Block, FrameType, live};
use crate::wire::packed;

const PID: i32 = 412;
const PERF_ID: i64 = 1;
/// gatord's key for the clock that only takes samples.
const CLOCK_KEY: i32 = i32::MAX;
const KERNEL_START: i64 = 0xffff_8000_0800_0000_u64 as i64;
const FUNCTION_SIZE: i64 = 0x400;
/// `PERF_CONTEXT_KERNEL`: the marker before the kernel addresses of a call chain.
const IN_KERNEL: i64 = -128;
const KALLSYMS_MESSAGE: u8 = 9;

/// perf record headers: the record's type in the low 32 bits, and its `misc` flags above.
const SAMPLE: i64 = 9 | 1 << 32;
const SWITCH_IN: i64 = 14;
const SWITCH_OUT: i64 = 14 | 0x2000 << 32;

/// Each thread's name and call stacks. A stack lists its outermost function first, and lasts for the given number of
/// samples.
const THREADS: [(&str, &[(&str, usize)]); 3] = [
    (
        "camera",
        &[
            (
                "el0_svc sys_ioctl video_ioctl2 vb2_dqbuf dcache_inval_poc",
                3,
            ),
            ("el0_svc sys_ioctl video_ioctl2 vb2_qbuf", 1),
            ("el0_da do_page_fault handle_mm_fault clear_page", 2),
        ],
    ),
    (
        "writer",
        &[
            (
                "el0_svc sys_write vfs_write ext4_file_write_iter copy_from_user",
                5,
            ),
            (
                "el0_svc sys_write vfs_write ext4_file_write_iter alloc_pages clear_page",
                2,
            ),
            ("el0_svc sys_write vfs_write", 1),
            ("el0_svc sys_fsync ext4_sync_file crc32c", 3),
        ],
    ),
    (
        "uploader",
        &[
            (
                "el0_svc sys_sendto tls_sw_sendmsg gcm_encrypt aes_encrypt",
                9,
            ),
            (
                "el0_svc sys_sendto tls_sw_sendmsg gcm_encrypt ghash_update",
                4,
            ),
            ("el0_svc sys_sendto tls_sw_sendmsg copy_from_user", 2),
            ("el0_svc sys_sendto tls_sw_sendmsg tcp_push ip_output", 2),
        ],
    ),
];
/// The core is idle for this many sample periods after each thread's turn.
const REST: i64 = 4;

/// The threads take turns on one core.
pub(super) struct Workload {
    period: i64,
    /// Where perf's clock stood when the capture began.
    origin: Timestamp,
    /// In order of address.
    functions: Vec<&'static str>,
    turns: usize,
    /// When the next turn begins, since the origin.
    next: i64,
}

impl Workload {
    pub(super) fn new(period: Duration, origin: Timestamp) -> Self {
        let stacks = THREADS.iter().flat_map(|(_, stacks)| *stacks);
        let mut functions = Vec::from_iter(stacks.flat_map(|(stack, _)| stack.split(' ')));
        functions.sort_unstable();
        functions.dedup();
        Self {
            period: period.as_nanos() as i64,
            origin,
            functions,
            turns: 0,
            next: 0,
        }
    }

    /// The message that describes the clock, the threads and the kernel.
    pub(super) fn introduction(&self) -> Vec<u8> {
        const SOFTWARE_OF_48_BYTES: i64 = 48 << 32 | 1;
        const ID_IP_TID_TIME_AND_CHAIN: i64 = 0x1_0027;
        const SWITCHES_WITH_IDS: i64 = 1 << 26 | 1 << 18;
        let attribute = [
            SOFTWARE_OF_48_BYTES,
            0,
            self.period,
            ID_IP_TID_TIME_AND_CHAIN,
            0,
            SWITCHES_WITH_IDS,
        ];

        let mut block = Block::default();
        block
            .attribute(attribute.map(i64::to_le_bytes).as_flattened(), CLOCK_KEY)
            .keys(&[(PERF_ID as u64, CLOCK_KEY)]);
        for (tid, (name, _)) in (PID..).zip(THREADS) {
            block.comm(PID, tid, b"/usr/bin/recorder", name.as_bytes());
        }

        let mut frame = [
            &[FrameType::PERF_ATTRS.0, 0],
            block.bytes(),
            &[KALLSYMS_MESSAGE],
        ]
        .concat();
        for (place, name) in self.functions.iter().chain(&["_etext"]).enumerate() {
            frame.extend(format!("{:x} T {name}\n", start_of(place)).bytes());
        }
        frame.push(0);
        live::message(live::FRAME, &frame)
    }

    /// A message with the turns that have ended by `now`, or nothing if none has.
    pub(super) fn run_until(&mut self, now: Timestamp) -> Vec<u8> {
        let mut records = Vec::new();
        loop {
            let thread = self.turns % THREADS.len();
            let ticks: usize = THREADS[thread].1.iter().map(|(_, ticks)| ticks).sum();
            let end = self.next + ticks as i64 * self.period;
            if end > now.since(self.origin) {
                break;
            }
            self.take_turn(thread, &mut records);
            self.turns += 1;
            self.next = end + REST * self.period;
        }
        if records.is_empty() {
            return records;
        }

        let len = (records.len() as u32).to_le_bytes();
        live::message(
            live::FRAME,
            &[&[FrameType::PERF_DATA.0, 0], &len[..], &records].concat(),
        )
    }

    fn take_turn(&self, thread: usize, records: &mut Vec<u8>) {
        let ids = (i64::from(PID) + thread as i64) << 32 | i64::from(PID);
        let mut time = self.origin.0 + self.next;
        add_record(records, SWITCH_IN, &[ids, time, PERF_ID]);

        for (stack, ticks) in THREADS[thread].1 {
            let places = stack
                .rsplit(' ')
                .filter_map(|name| self.functions.binary_search(&name).ok());
            let chain = Vec::from_iter(places.map(|place| start_of(place) + FUNCTION_SIZE / 2));
            for _ in 0..*ticks {
                let head = [
                    PERF_ID,
                    chain[0],
                    ids,
                    time + self.period / 2,
                    1 + chain.len() as i64,
                    IN_KERNEL,
                ];
                add_record(records, SAMPLE, &[&head[..], &chain].concat());
                time += self.period;
            }
        }
        add_record(records, SWITCH_OUT, &[ids, time, PERF_ID]);
    }
}

fn start_of(function: usize) -> i64 {
    KERNEL_START + function as i64 * FUNCTION_SIZE
}

fn add_record(records: &mut Vec<u8>, kind: i64, body: &[i64]) {
    let size = 8 * (1 + body.len() as i64);
    packed::encode(records, size << 48 | kind);
    packed::encode_all(records, body.iter().copied());
}
