//! Runs a command under `ptrace`, and lets a test decide the fate of each of its I/O calls.
//!
//! Only the main thread is traced, since it does all the I/O on stores.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output};
use std::sync::LazyLock;

use super::call::{Call, Decoder};
use super::effort::announce;
use crate::support::{Ran, Site};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// Allows this call and all later ones, which is much quicker than being asked.
    Release,
    /// The call is not made, and returns this `errno`.
    Fail(i32),
    /// A write takes only this many bytes.
    Shorten(u64),
    /// The process dies before the call.
    Kill,
}

/// Tests skip where the system forbids tracing, except in CI.
pub fn is_available() -> bool {
    static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        let site = Site::empty();
        let cause = match spawn(site.command("--version")) {
            Ok(mut child) => return child.kill().and_then(|()| child.wait()).is_ok(),
            Err(cause) => cause,
        };
        assert!(std::env::var_os("CI").is_none(), "cannot trace: {cause}");
        announce(format!("skipped: faults need ptrace ({cause})"));
        false
    });
    *AVAILABLE
}

/// Asks `decide` before each call on a file in `watched`, which must be a real path.
#[expect(clippy::zombie_processes, reason = "`Tracee::wait` reaps it")]
pub fn trace(command: Command, watched: &Path, mut decide: impl FnMut(Call) -> Verdict) -> Ran {
    let mut child = spawn(command).unwrap();
    let tracee = Tracee(child.id() as libc::pid_t);
    assert_eq!(tracee.wait().stopped_signal(), Some(libc::SIGTRAP));
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
    tracee.request(libc::PTRACE_SETOPTIONS, options);
    let decoder = Decoder::new(tracee.0, watched);

    let status = loop {
        if let Err(status) = tracee.advance() {
            break status;
        }
        let mut registers = tracee.registers();
        let libc::user_regs_struct {
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            ..
        } = registers;
        let call = decoder.decode(registers.orig_rax as i64, [rdi, rsi, rdx, r10, r8]);
        let verdict = call.map_or(Verdict::Allow, &mut decide);
        match verdict {
            Verdict::Allow => {}
            Verdict::Release => {
                tracee.request(libc::PTRACE_DETACH, 0);
                break tracee.wait();
            }
            // There is no call with this number.
            Verdict::Fail(_) => registers.orig_rax = u64::MAX,
            Verdict::Shorten(size) => registers.rdx = size,
            Verdict::Kill => {
                child.kill().unwrap();
                break tracee.wait();
            }
        }
        if verdict != Verdict::Allow {
            tracee.set_registers(&registers);
        }
        if let Err(status) = tracee.advance() {
            break status;
        }
        if verdict != Verdict::Allow {
            // The caller counts on finding its arguments as it left them.
            let mut registers = tracee.registers();
            registers.rdx = rdx;
            if let Verdict::Fail(errno) = verdict {
                registers.rax = -i64::from(errno) as u64;
            }
            tracee.set_registers(&registers);
        }
    };
    // What upcaster prints fits in a pipe, so it has not been kept waiting.
    Ran::from(Output {
        status,
        stdout: drain(child.stdout.take()),
        stderr: drain(child.stderr.take()),
    })
}

fn drain(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pipe.unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

/// The child stops before its first instruction.
fn spawn(mut command: Command) -> io::Result<Child> {
    // SAFETY: this request takes no pointers.
    let trace_me = || match unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(trace_me) }.spawn()
}

struct Tracee(libc::pid_t);

impl Tracee {
    /// Runs to the next start or end of a system call. The error says how the process ended.
    fn advance(&self) -> Result<(), ExitStatus> {
        const AT_SYSTEM_CALL: i32 = libc::SIGTRAP | 0x80;
        let mut signal = 0;
        loop {
            self.request(libc::PTRACE_SYSCALL, signal);
            let status = self.wait();
            signal = status.stopped_signal().ok_or(status)?;
            if signal == AT_SYSTEM_CALL {
                return Ok(());
            }
        }
    }

    fn wait(&self) -> ExitStatus {
        let mut status = 0;
        // SAFETY: the pointer is to an integer that outlives the call.
        check(unsafe { libc::waitpid(self.0, &mut status, 0) }.into());
        ExitStatus::from_raw(status)
    }

    fn request(&self, request: libc::c_uint, number: i32) {
        // SAFETY: the requests that are made through here take a number, and no pointers.
        check(unsafe { libc::ptrace(request, self.0, 0_usize, number as usize) });
    }

    fn registers(&self) -> libc::user_regs_struct {
        // SAFETY: the structure is all integers, and is the one that this request fills in.
        unsafe {
            let mut registers: libc::user_regs_struct = std::mem::zeroed();
            let place = &raw mut registers;
            check(libc::ptrace(libc::PTRACE_GETREGS, self.0, 0_usize, place));
            registers
        }
    }

    fn set_registers(&self, registers: &libc::user_regs_struct) {
        let place = std::ptr::from_ref(registers);
        // SAFETY: this request only reads the structure.
        check(unsafe { libc::ptrace(libc::PTRACE_SETREGS, self.0, 0_usize, place) });
    }
}

#[track_caller]
fn check(result: libc::c_long) {
    assert!(result >= 0, "{}", io::Error::last_os_error());
}
