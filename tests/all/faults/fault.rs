//! The ways in which one I/O call can go wrong.

use super::call::{Call, Effect};
use super::tracer::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ErrorOnce,
    /// The disk is gone: every later call fails too.
    ErrorOnwards,
    FullOnce,
    /// A write is cut short, and after it only what needs no space works.
    FullOnwards,
    Kill,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::ErrorOnce,
        Self::ErrorOnwards,
        Self::FullOnce,
        Self::FullOnwards,
        Self::Kill,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ErrorOnce => "EIO once",
            Self::ErrorOnwards => "EIO onwards",
            Self::FullOnce => "ENOSPC once",
            Self::FullOnwards => "ENOSPC onwards",
            Self::Kill => "kill",
        }
    }

    fn can_strike(self, call: &Call) -> bool {
        match self {
            Self::ErrorOnce | Self::ErrorOnwards => true,
            Self::FullOnce | Self::FullOnwards => call.effect.needs_space(),
            // Dying before a call that only looks is the same as dying before the next.
            Self::Kill => call.effect != Effect::Look,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// How many calls come before it.
    pub place: usize,
}

impl Fault {
    /// Every fault that a run with these calls can have.
    pub fn all_in(calls: &[Call]) -> impl Iterator<Item = Self> {
        let at = |place| Kind::ALL.map(|kind| Self { kind, place });
        ((0..calls.len()).flat_map(at)).filter(|fault| fault.kind.can_strike(&calls[fault.place]))
    }
}

/// Brings about one fault in one run.
pub struct Injector {
    fault: Fault,
    seen: usize,
    /// The first call that was interfered with, if there was one.
    pub struck: Option<Call>,
}

impl Injector {
    pub fn new(fault: Fault) -> Self {
        Self {
            fault,
            seen: 0,
            struck: None,
        }
    }

    pub fn decide(&mut self, call: &Call) -> Verdict {
        let Fault { kind, place } = self.fault;
        self.seen += 1;
        if self.seen <= place || !kind.can_strike(call) {
            return Verdict::Allow;
        }
        let first = self.struck.is_none();
        self.struck.get_or_insert_with(|| call.clone());
        match (kind, call.effect) {
            (Kind::ErrorOnce | Kind::FullOnce, _) if !first => Verdict::Release,
            (Kind::ErrorOnce | Kind::ErrorOnwards, _) => Verdict::Fail(libc::EIO),
            (Kind::FullOnwards, Effect::Write { size, .. }) if first && size > 1 => {
                Verdict::Shorten(size / 2)
            }
            (Kind::FullOnce | Kind::FullOnwards, _) => Verdict::Fail(libc::ENOSPC),
            (Kind::Kill, _) => Verdict::Kill,
        }
    }
}
