//! A compiler's own output, with its allocator and shadow stack, on both paths.

use std::fs;

use serde_json::json;

use super::compare::{Paths, builder};
use super::effort;
use crate::support::plugin;

#[test]
fn the_player_example_gives_the_same_results_on_both_paths() {
    let paths = Paths::build(builder(&fs::read(plugin("player")).unwrap()));
    let (mut migrated, mut failed) = (0, 0);
    for mut random in effort::cases(300) {
        // Long names make the allocator grow the memory.
        let [first, last] = [(); 2].map(|()| {
            let longest = 1 << random.u32(..17);
            (random.alphabetic().to_string()).repeat(random.usize(..longest))
        });
        let player = json!({"name": format!("{first} {last}"), "health": random.u8(..)});
        let mut record = player.to_string().into_bytes();
        if random.u8(..4) == 0 {
            record.truncate(random.usize(..record.len()));
        }
        let [fresh, rewind] = paths.both().map(|migrator| {
            let result = migrator.upcast("player", 1, &record);
            result.map_err(|error| error.to_string())
        });
        assert_eq!(rewind, fresh);
        migrated += usize::from(fresh.is_ok());
        failed += usize::from(fresh.is_err());
    }
    assert!(migrated > failed && failed > 0);
}
