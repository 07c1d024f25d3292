//! How many cases to generate, and from which seed.

use std::env;

use fastrand::Rng;

const LONG_FACTOR: u64 = 25;

pub fn random() -> Rng {
    let seed = env::var("UPCASTER_SEED");
    Rng::with_seed(seed.map_or(1, |seed| seed.parse().expect("UPCASTER_SEED is no number")))
}

/// A generator for each case. The number is printed, so that a failure shows which case it was.
pub fn cases(quick: u64) -> impl Iterator<Item = Rng> {
    let count = match env::var("UPCASTER_FUZZ").as_deref() {
        Ok("long") => quick * LONG_FACTOR,
        Ok("") | Err(_) => quick,
        Ok(other) => panic!("UPCASTER_FUZZ is `{other}`; set it to `long`, or not at all"),
    };
    let mut random = random();
    (0..count).map(move |case| {
        print!("{case} ");
        random.fork()
    })
}
