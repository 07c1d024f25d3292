//! How much to try and with which seed, and a way to say what was tried.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use fastrand::Rng;

pub fn is_long() -> bool {
    match env::var("UPCASTER_FAULTS").as_deref() {
        Ok("long") => true,
        Ok("") | Err(_) => false,
        Ok(other) => panic!("UPCASTER_FAULTS is `{other}`; set it to `long`, or not at all"),
    }
}

pub fn quick_or_long<T>(quick: T, long: T) -> T {
    if is_long() { long } else { quick }
}

pub fn seed() -> u64 {
    env::var("UPCASTER_SEED").map_or(1, |seed| seed.parse().expect("UPCASTER_SEED is no number"))
}

/// One generator for each purpose, so that the order in which threads run changes no choice.
pub fn random_for(purpose: &str) -> Rng {
    let mix = |seed: u64, byte: u8| Rng::with_seed(seed ^ u64::from(byte)).u64(..);
    Rng::with_seed(purpose.bytes().fold(seed(), mix))
}

/// Up to `most` of the items, in random order.
pub fn sample<T>(random: &mut Rng, items: impl IntoIterator<Item = T>, most: usize) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    random.shuffle(&mut items);
    items.truncate(most);
    items
}

/// Unlike `eprintln!`, this is not hidden when the test passes.
pub fn announce(text: impl Display) {
    let line = format!("{text}\n");
    io::stderr().write_all(line.as_bytes()).unwrap();
}
