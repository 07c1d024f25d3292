//! The two steps that the benchmark calls, as an Extism plugin.

use extism_pdk::{FnResult, Json, plugin_fn};

#[path = "../../../../../plugins/fixtures/typed/src/player.rs"]
mod player;

#[plugin_fn]
pub fn widen_stats(old: Vec<u8>) -> FnResult<Vec<u8>> {
    let [a, b, c, d, mana @ ..] = <[u8; 8]>::try_from(&old[..])?;
    let health = i32::from_le_bytes([a, b, c, d]) as f32 / 100.0;
    Ok([health.to_le_bytes(), mana, [0; 4]].concat())
}

#[plugin_fn]
pub fn health_to_ratio(Json(old): Json<player::V1>) -> FnResult<Json<player::V2>> {
    Ok(Json(old.into()))
}
