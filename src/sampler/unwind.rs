//! Walks a copy of a stack by the unwind tables, so that code without frame pointers has whole stacks.

use std::sync::Arc;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, Reg, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Module, Unwinder};

use super::records::UserState;

/// The registers that a sample must hold, as perf's mask. 0 on a processor that we cannot unwind.
pub(super) const REGISTERS: u64 = if cfg!(target_arch = "aarch64") {
    // x29 (the frame pointer), x30 (the link register), sp and pc.
    0xf << 29
} else if cfg!(target_arch = "x86_64") {
    // rbx, rbp, rsp and rip.
    1 << 1 | 0x7 << 6
} else {
    0
};

#[cfg(target_arch = "aarch64")]
pub(super) type Native = Aarch64;
#[cfg(not(target_arch = "aarch64"))]
pub(super) type Native = X86_64;

pub(super) type Aarch64 = UnwinderAarch64<Arc<[u8]>>;
pub(super) type X86_64 = UnwinderX86_64<Arc<[u8]>>;

/// The unwind tables of one process, for one kind of processor.
pub(super) trait Walker: Unwinder<Module = Module<Arc<[u8]>>> + Default {
    fn new_cache() -> Self::Cache;

    /// `sampled` is in the order of [`REGISTERS`].
    fn registers(&self, sampled: [u64; 4]) -> Self::UnwindRegs;
}

impl Walker for X86_64 {
    fn new_cache() -> Self::Cache {
        CacheX86_64::new()
    }

    fn registers(&self, [bx, bp, sp, ip]: [u64; 4]) -> Self::UnwindRegs {
        let mut registers = UnwindRegsX86_64::new(ip, sp, bp);
        // The dynamic linker's trampoline finds its caller through rbx.
        registers.set(Reg::RBX, bx);
        registers
    }
}

impl Walker for Aarch64 {
    fn new_cache() -> Self::Cache {
        CacheAarch64::new()
    }

    fn registers(&self, [fp, lr, sp, pc]: [u64; 4]) -> Self::UnwindRegs {
        // Pointer authentication puts a signature in the bits of a return address that no real address uses.
        let highest = self.max_known_code_address().max(sp).max(pc);
        UnwindRegsAarch64::new_with_ptr_auth_mask(
            PtrAuthMask::from_max_known_address(highest),
            lr,
            sp,
            fp,
        )
    }
}

/// Calls `visit` with an address in each frame's current instruction, innermost first, until it returns false.
/// `visit` may add the tables of that address to the walker, before they are needed.
pub(super) fn walk<W: Walker>(
    walker: &mut W,
    cache: &mut W::Cache,
    user: &UserState<'_>,
    mut visit: impl FnMut(&mut W, u64) -> bool,
) {
    let [.., stack_start, instruction] = user.registers;
    let mut read_stack = |address: u64| {
        let offset = usize::try_from(address.wrapping_sub(stack_start)).map_err(drop)?;
        let word = user
            .stack
            .get(offset..)
            .and_then(<[u8]>::first_chunk)
            .ok_or(())?;
        Ok(u64::from_ne_bytes(*word))
    };

    let mut registers = walker.registers(user.registers);
    let mut frame = FrameAddress::from_instruction_pointer(instruction);
    while visit(walker, frame.address_for_lookup()) && user.is_64_bit {
        let returns_to = walker.unwind_frame(frame, &mut registers, cache, &mut read_stack);
        match returns_to
            .ok()
            .flatten()
            .and_then(FrameAddress::from_return_address)
        {
            Some(caller) => frame = caller,
            None => break,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::model::{MappedFile, Mapping};
    use crate::symbols::{Evidence, Symbols, UnwindTables};

    /// Where the linker puts a static program.
    const BASE: u64 = 0x40_0000;

    #[test]
    #[ignore = "needs the AArch64 cross compiler and QEMU"]
    fn aarch64_stacks_without_frame_pointers_and_with_signed_returns_are_whole() {
        let scratch = tempfile::tempdir().unwrap();
        let program = scratch.path().join("program");
        let mut compiler = Command::new("aarch64-linux-gnu-gcc");
        compiler.args([
            "-O2",
            "-w",
            "-static",
            "-fomit-frame-pointer",
            "-mbranch-protection=pac-ret",
            "-o",
        ]);
        compiler.arg(&program).arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/programs/own_stacks.c"
        ));
        assert!(compiler.status().unwrap().success());
        let mut emulator = Command::new("qemu-aarch64");
        let recorded = emulator
            .args(["-cpu", "max,pauth-impdef=on"])
            .arg(&program)
            .output()
            .unwrap()
            .stdout;

        let len = program.metadata().unwrap().len();
        let mapping = Mapping {
            start: BASE,
            end: BASE + len,
            offset: 0,
            file: Arc::new(MappedFile {
                path: program.into(),
                build_id: None,
            }),
        };
        let mut walker = Aarch64::default();
        let tables = UnwindTables::read(&mapping.file.path, None).unwrap();
        walker.add_module(tables.module(&mapping).unwrap());
        let names = Symbols::default().module(&mapping.file, &Evidence::default());

        let (mut rest, mut cache, mut depths) = (&recorded[..], Aarch64::new_cache(), Vec::new());
        while let Some(header) = rest.split_off(..40) {
            let words = Vec::from_iter(
                header
                    .as_chunks()
                    .0
                    .iter()
                    .map(|word| u64::from_le_bytes(*word)),
            );
            let user = UserState {
                is_64_bit: true,
                registers: words[..4].try_into().unwrap(),
                stack: rest.split_off(..words[4] as usize).unwrap(),
            };
            let mut stack = Vec::new();
            walk(&mut walker, &mut cache, &user, |_, address| {
                let frames = names.frames(address.wrapping_sub(BASE), &(0..len));
                stack.push(
                    frames
                        .last()
                        .map_or("?".into(), |frame| frame.function.to_string()),
                );
                stack.last().unwrap() != "main"
            });
            let whole = ["leaf", "large_frame", "growing_frame", "outer", "main"].map(String::from);
            assert!(
                stack.last() == whole.last()
                    && (whole.ends_with(&stack) || stack[0].contains("setitimer")),
                "{stack:?}"
            );
            depths.push(stack.len());
        }
        assert!(
            depths.len() >= 100 && depths.contains(&5) && depths.contains(&4),
            "{depths:?}"
        );
    }
}
