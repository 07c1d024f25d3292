//! The records that every benchmark migrates.

const NAMES: [&str; 4] = [
    "Ada Lovelace",
    "Grace Hopper",
    "Edsger Dijkstra",
    "Alan Turing",
];
const ITEMS: [&str; 6] = ["sword", "rope", "lantern", "shield", "compass", "potion"];
const ZONES: [&str; 3] = ["northern-reach", "salt-marsh", "old-town"];
const SIZE: usize = 233;

/// A player of version 1, in 233 bytes of JSON.
pub fn json(id: u64) -> String {
    let mut random = fastrand::Rng::with_seed(id);
    let items: Vec<_> = (0..3).map(|_| ITEMS[random.usize(..ITEMS.len())]).collect();
    let before = format!(
        r#"{{"id":{id},"name":"{}","email":""#,
        NAMES[random.usize(..NAMES.len())]
    );
    let after = format!(
        r#"@example.com","guild":"guild-{}","health":{},"level":{},"items":["{}"],"position":{{"x":{},"y":{},"zone":"{}"}}}}"#,
        random.u32(..500),
        random.u32(..=100),
        random.u32(1..100),
        items.join(r#"",""#),
        random.i32(-999..1000),
        random.i32(-999..1000),
        ZONES[random.usize(..ZONES.len())]
    );
    let mailbox: String = (before.len() + after.len()..SIZE)
        .map(|_| random.lowercase())
        .collect();
    before + &mailbox + &after
}

/// Stats of version 1: health and mana.
pub fn stats(id: u64) -> Vec<u8> {
    [id as i32 % 101, id as i32 % 997]
        .map(i32::to_le_bytes)
        .concat()
}
