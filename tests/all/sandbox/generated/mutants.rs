//! Damaged components are refused or loaded, and never make the host panic.

use std::assert_matches;
use std::fs;
use std::ops::Range;

use fastrand::Rng;
use upcaster::{ErrorKind, Isolation};
use wasmparser::{Parser, Payload, Validator};

use crate::sandbox::compare::builder;
use crate::sandbox::effort;
use crate::sandbox::state::with_resources;
use crate::support::plugin;

/// The places worth changing. Code and data make up most of a component, but the rewriter makes
/// its assumptions about the other sections, so each section is chosen equally often.
fn sections(component: &[u8]) -> Vec<Range<usize>> {
    let payloads = Parser::new(0).parse_all(component).map(Result::unwrap);
    let sections = payloads.filter(|payload| !matches!(payload, Payload::CustomSection(_)));
    let ranges = sections.filter_map(|payload| Some(payload.as_section()?.1));
    let ranges = ranges.map(|range| range.start as usize..range.end as usize);
    ranges.filter(|range| !range.is_empty()).collect()
}

fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let (sections, mut bytes) = (sections(original), original.to_vec());
    let section = random.choice(&sections).unwrap();
    let [place, other] = [(); 2].map(|()| random.usize(section.clone()));
    match random.u8(..16) {
        0 => bytes.truncate(place),
        1 => _ = bytes.remove(place),
        2 => bytes.insert(place, random.u8(..)),
        3..6 => bytes[place] = random.u8(..),
        6..9 => bytes.swap(place, other),
        9..12 => bytes[place] = bytes[place].wrapping_add(1),
        _ => bytes[place] = bytes[place].wrapping_sub(1),
    }
    bytes
}

/// Returns whether it loads and is rewound.
fn load(mutant: &[u8]) -> bool {
    let migrator = builder(mutant).build();
    match migrator.and_then(|migrator| migrator.inspect()) {
        Ok(plugins) => match plugins[0].sandbox.as_ref().unwrap() {
            Isolation::Rewind => true,
            Isolation::Fresh { reason } => {
                assert!(!reason.contains("rewritten"), "{reason}");
                false
            }
        },
        Err(error) => {
            assert_matches!(error.kind(), ErrorKind::Plugin { .. }, "{error}");
            false
        }
    }
}

/// Each case is a run of invalid mutants, which stop early, and a valid one, which is rewritten.
fn load_mutants(original: &[u8], cases: u64) {
    let (mut loaded, mut valid, mut rewound) = (0, 0, 0);
    for mut random in effort::cases(cases) {
        loop {
            let mutant = mutate(original, &mut random);
            if mutant == original {
                continue;
            }
            loaded += 1;
            rewound += usize::from(load(&mutant));
            if Validator::new().validate_all(&mutant).is_ok() {
                valid += 1;
                break;
            }
        }
    }
    println!("\n{loaded} mutants, {valid} valid, {rewound} rewound");
    assert!(rewound > 0 && loaded > valid);
}

#[test]
fn mutants_of_a_written_guest() {
    let step = "(memory.copy (local.get $a) (local.get $b) (call $make (local.get $c)))";
    load_mutants(&with_resources(step).bytes(), 40);
}

#[test]
fn mutants_of_a_compiled_plugin() {
    load_mutants(&fs::read(plugin("bare")).unwrap(), 10);
}
