//! Development tasks, run as `cargo xtask TASK`.

mod plugins;
mod toolchain;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("plugins") => plugins::build(),
        _ => bail!("usage: cargo xtask plugins"),
    }
}
