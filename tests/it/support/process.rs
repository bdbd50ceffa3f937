//! The real binary, in a pseudo-terminal or on pipes. The benchmarks use this too.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use parking_lot::{Condvar, Mutex};
use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};

pub const BINARY: &str = env!("CARGO_BIN_EXE_gatorscope");
/// Only a test that is about to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs before `main`. Every gatorscope that is started, even through a shell, then ignores the developer's settings.
#[used]
#[unsafe(link_section = ".init_array")]
static IGNORE_SETTINGS_FILES: extern "C" fn() = {
    extern "C" fn ignore() {
        // SAFETY: no other thread exists before `main`.
        unsafe { std::env::set_var("GATORSCOPE_NO_CONFIG", "1") };
    }
    ignore
};

/// A socket name that no other test and no real application uses.
pub fn unique_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!(
        "gatorscope-test-{}-{}",
        std::process::id(),
        NEXT.fetch_add(1, Ordering::Relaxed)
    )
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Some(value) => return value,
            None if start.elapsed() > PATIENCE => panic!("timed out waiting until {what}"),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// A number from `/proc/PID/status`, such as `VmHWM` in KiB.
pub fn status_of(pid: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn send_signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// What a reader thread has gathered, for others to wait on.
struct Watched<T>(Mutex<T>, Condvar);

impl<T: Send + 'static> Watched<T> {
    fn reading(
        mut source: impl Read + Send + 'static,
        state: T,
        add: fn(&mut T, &[u8]),
    ) -> Arc<Self> {
        let watched = Arc::new(Self(Mutex::new(state), Condvar::new()));
        let shared = Arc::clone(&watched);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(len @ 1..) = source.read(&mut buffer) {
                add(&mut shared.0.lock(), &buffer[..len]);
                shared.1.notify_all();
            }
        });
        watched
    }

    #[track_caller]
    fn until(&self, text: impl Fn(&T) -> String, is_there: impl Fn(&str) -> bool) -> String {
        let mut state = self.0.lock();
        let waited = self
            .1
            .wait_while_for(&mut state, |state| !is_there(&text(state)), PATIENCE);
        assert!(
            !waited.timed_out(),
            "it never showed; there is:\n{}",
            text(&state)
        );
        text(&state)
    }
}

pub struct Terminal {
    pub child: Box<dyn portable_pty::Child + Send + Sync>,
    pub master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    /// The screen, and every byte that made it.
    output: Arc<Watched<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn start(arguments: &[&str]) -> Self {
        Self::run(&[&[BINARY], arguments].concat(), 80, 24)
    }

    pub fn run(command: &[&str], cols: u16, rows: u16) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize {
                rows,
                cols,
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::from_argv(command.iter().map(Into::into).collect());
        command.cwd(env!("CARGO_MANIFEST_DIR"));
        command.env("TERM", "xterm-256color");
        command.env("LC_ALL", "C.UTF-8");
        command.env_remove("NO_COLOR");
        let child = pty.slave.spawn_command(command).unwrap();
        let state = (
            vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            Vec::new(),
        );
        let output = Watched::reading(
            pty.master.try_clone_reader().unwrap(),
            state,
            |(screen, all), bytes| {
                screen.process(bytes);
                all.extend_from_slice(bytes);
            },
        );
        Self {
            child,
            keys: pty.master.take_writer().unwrap(),
            master: pty.master,
            output,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Takes the keyboard away, for typing while [`inspect`](Self::inspect) stalls the screen.
    pub fn take_keyboard(&mut self) -> Box<dyn Write + Send> {
        std::mem::replace(&mut self.keys, Box::new(std::io::sink()))
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn until(&self, is_there: impl Fn(&str) -> bool) -> String {
        let rows = |screen: &vt100::Screen| screen.rows(0, u16::MAX).collect::<Vec<_>>().join("\n");
        self.output
            .until(|(parser, _)| rows(parser.screen()), is_there)
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(|screen| screen.contains(text));
        self
    }

    /// Looks at the screen and at all output. Meanwhile nothing is read, as on a stalled terminal.
    pub fn inspect<T>(&self, look: impl FnOnce(&vt100::Screen, &[u8]) -> T) -> T {
        let (parser, all) = &*self.output.0.lock();
        look(parser.screen(), all)
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        eventually("the console exits", || self.child.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            send_signal(self.pid(), Signal::SIGKILL);
            self.child.wait().unwrap();
        }
    }
}

/// A process whose output is gathered as it comes.
pub struct Piped {
    pub child: Child,
    out: Option<Arc<Watched<Vec<u8>>>>,
    errors: Arc<Watched<Vec<u8>>>,
}

pub struct Finished {
    pub status: ExitStatus,
    pub out: String,
    pub errors: String,
}

impl Piped {
    pub fn start(arguments: &[&str]) -> Self {
        Self::spawn(Command::new(BINARY).args(arguments).stdout(Stdio::piped()))
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self::with_input(command, Stdio::null())
    }

    pub fn with_input(command: &mut Command, input: Stdio) -> Self {
        // Started in the background of a script, the tests ignore these, and the product would too.
        let listen = || {
            [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP].map(|ignored| {
                // SAFETY: the default disposition runs no code of ours.
                unsafe { signal(ignored, SigHandler::SigDfl) }
            })
        };
        // SAFETY: `signal` is async-signal-safe, and the closure touches no shared memory.
        unsafe {
            command.pre_exec(move || Ok(listen().into_iter().try_for_each(|old| old.map(drop))?))
        };
        let mut child = command.stdin(input).stderr(Stdio::piped()).spawn().unwrap();
        let out = child
            .stdout
            .take()
            .map(|out| Watched::reading(out, Vec::new(), Vec::extend_from_slice));
        let errors = Watched::reading(
            child.stderr.take().unwrap(),
            Vec::new(),
            Vec::extend_from_slice,
        );
        Self { child, out, errors }
    }

    #[track_caller]
    pub fn until(&self, is_there: impl Fn(&str) -> bool) -> String {
        self.out
            .as_ref()
            .unwrap()
            .until(|bytes| String::from_utf8_lossy(bytes).into(), is_there)
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        self.until(|out| out.contains(text));
        self
    }

    /// Waits for a whole line with `text` on its standard error, and returns all so far.
    #[track_caller]
    pub fn complains(&self, text: &str) -> String {
        let is_there = |errors: &str| {
            errors
                .split_once(text)
                .is_some_and(|(_, rest)| rest.contains('\n'))
        };
        self.errors
            .until(|bytes| String::from_utf8_lossy(bytes).into(), is_there)
    }

    #[track_caller]
    pub fn interrupt(self) -> Finished {
        send_signal(self.child.id(), Signal::SIGINT);
        self.finish()
    }

    /// Also waits for the end of its output, so it hangs if anything that it left behind holds that open.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = eventually("the process exits", || self.child.try_wait().unwrap());
        let [out, errors] = [self.out.as_ref(), Some(&self.errors)].map(|watched| {
            let Some(watched) = watched else {
                return String::new();
            };
            eventually("its output ends", || {
                (Arc::strong_count(watched) == 1).then_some(())
            });
            String::from_utf8_lossy(&watched.0.lock()).into()
        });
        Finished {
            status,
            out,
            errors,
        }
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// Waits until something listens on an abstract name, without connecting to it.
pub fn await_listener(name: &str) {
    let is_listed = |line: &str| {
        line.split_whitespace()
            .nth(7)
            .is_some_and(|path| path.trim_matches('@') == name)
    };
    eventually("it listens", || {
        String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap())
            .lines()
            .any(is_listed)
            .then_some(())
    });
}

/// The binary under a seccomp filter that refuses `perf_event_open`, as a default container's does.
pub fn without_perf() -> Command {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(
            libc::BPF_JMP | libc::BPF_JEQ,
            1,
            libc::SYS_perf_event_open as u32,
        ),
        step(
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let mut command = Command::new(BINARY);
    // SAFETY: the closure makes two system calls, and the filter outlives the second.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog {
                len: filter.len() as u16,
                filter: filter.as_mut_ptr(),
            };
            nix::sys::prctl::set_no_new_privs()?;
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        })
    };
    command.stdout(Stdio::piped());
    command
}
