//! Runs records on both paths, and requires the same results.

use upcaster::{FailureKind, Fate, Isolation, Limits, Migrator, MigratorBuilder};

use super::effort;
use super::guest::{DOMAIN, Guest};

/// What became of a record, without the wording of a failure that the host describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Migrated(Vec<u8>, Vec<String>),
    Dropped(Vec<String>),
    /// The step's own error.
    Refused(String),
    Failed(FailureKind),
}

pub const TRAP: Verdict = Verdict::Failed(FailureKind::Trap);

impl Verdict {
    /// The verdict on a step that emitted these words.
    pub fn words<const N: usize>(words: [u32; N]) -> Self {
        Self::Migrated(words.map(u32::to_le_bytes).concat(), Vec::new())
    }

    pub fn is_migrated(&self) -> bool {
        matches!(self, Self::Migrated(..))
    }

    fn of(fate: Fate) -> Self {
        let texts = |losses: &[upcaster::Loss]| losses.iter().map(|l| l.message.clone()).collect();
        match fate {
            Fate::Migrated(bytes, losses) => Self::Migrated(bytes.to_vec(), texts(losses)),
            Fate::Dropped(losses) => Self::Dropped(texts(losses)),
            Fate::Failed(failure) if failure.kind == FailureKind::Error => {
                Self::Refused(failure.cause.clone())
            }
            Fate::Failed(failure) => Self::Failed(failure.kind),
        }
    }
}

pub fn builder(plugin: &[u8]) -> MigratorBuilder {
    Migrator::builder()
        .plugin_bytes("guest", plugin.to_vec())
        .cache(None)
}

pub fn isolation(migrator: &Migrator) -> Isolation {
    migrator.inspect().unwrap().remove(0).sandbox.unwrap()
}

/// The verdicts on the records at these places. A record's key is its place.
pub fn run_some(migrator: &Migrator, records: &[Vec<u8>], places: &[usize]) -> Vec<Verdict> {
    let keys: Vec<_> = places.iter().map(usize::to_string).collect();
    let keyed = (keys.iter().zip(places)).map(|(key, &place)| (&key[..], &records[place][..]));
    let mut verdicts = Vec::new();
    (migrator.upcast_each(DOMAIN, 1, keyed, |fate| verdicts.push(Verdict::of(fate)))).unwrap();
    assert_eq!(verdicts.len(), places.len());
    verdicts
}

pub fn run(migrator: &Migrator, records: &[Vec<u8>]) -> Vec<Verdict> {
    run_some(migrator, records, &Vec::from_iter(0..records.len()))
}

/// One plugin on each path.
pub struct Paths {
    pub fresh: Migrator,
    pub rewind: Migrator,
}

impl Paths {
    pub fn of(guest: Guest) -> Self {
        Self::limited(guest, Limits::default())
    }

    pub fn limited(guest: Guest, limits: Limits) -> Self {
        Self::build(builder(&guest.bytes()).limits(limits))
    }

    pub fn build(builder: MigratorBuilder) -> Self {
        let fresh = builder.clone().fresh_instances(true).build().unwrap();
        let rewind = builder.build().unwrap();
        assert_ne!(isolation(&fresh), Isolation::Rewind);
        assert_eq!(isolation(&rewind), Isolation::Rewind);
        Self { fresh, rewind }
    }

    pub fn both(&self) -> [&Migrator; 2] {
        [&self.fresh, &self.rewind]
    }

    /// The fresh path's verdicts. Rewinding must give the same in order, and then, on the
    /// instance that this leaves, shuffled and in batches of any size.
    #[track_caller]
    pub fn agree(&self, records: &[Vec<u8>]) -> Vec<Verdict> {
        let expected = run(&self.fresh, records);
        let in_order = Vec::from_iter(0..records.len());
        let (mut random, mut shuffled) = (effort::random(), in_order.repeat(2));
        random.shuffle(&mut shuffled);
        let (mut batches, mut rest) = (vec![&in_order[..]], &shuffled[..]);
        while !rest.is_empty() {
            let most = rest.len().min(1 << random.u32(..8));
            batches.extend(rest.split_off(..random.usize(1..=most)));
        }
        for places in batches {
            for (&place, verdict) in places.iter().zip(run_some(&self.rewind, records, places)) {
                let start = &records[place][..records[place].len().min(32)];
                assert_eq!(
                    verdict, expected[place],
                    "rewind (left) and fresh (right) differ on record {place}, {start:02x?}"
                );
            }
        }
        expected
    }

    /// Like `agree`, where each record's verdict is known.
    #[track_caller]
    pub fn give(&self, cases: impl IntoIterator<Item = (Vec<u8>, Verdict)>) {
        let (records, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        for (place, verdict) in self.agree(&records).iter().enumerate() {
            assert_eq!(*verdict, expected[place], "on record {place}");
        }
    }
}
