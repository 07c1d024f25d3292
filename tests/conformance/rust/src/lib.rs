use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use upcaster_sdk::{Call, Document, Outcome, Result, println};
use uuid::Uuid;

upcaster_sdk::plugin! {
    name: "rust",
    steps: [
        document(obey) { from: 1, to: 2, drops: true, context: true },
        plain(widen) { domain: "rust-stats", from: 1, to: 2 },
        document(health_to_ratio) { domain: "player-rust", from: 1, to: 2 },
        document(relay) { domain: "relay", from: 1, to: 2 },
    ],
}

static CALLS: AtomicU64 = AtomicU64::new(0);

fn obey(record: &mut Document, call: &mut Call) -> Result<Outcome> {
    match record.get::<String>("do")?.as_str() {
        "rename" => _ = record.rename("a", "b")?,
        "add" => {
            let id: i128 = record.get("id")?;
            record.set("id", id + 1)?;
        }
        "drop" => return Ok(Outcome::Dropped),
        "lose" => call.report_loss("lost a thing"),
        "print" => println!("hello"),
        "context" => {
            let context = call.context()?;
            record.set("key", context.key)?;
            record.set("from", context.from_version)?;
        }
        "parameters" => record.set("tenant", call.parameters().get::<String>("tenant")?)?,
        "count" => record.set("calls", CALLS.fetch_add(1, Ordering::Relaxed) + 1)?,
        "leak" => _ = black_box(vec![1_u8; 64 << 10].leak()),
        "package" => record.set("slug", heck::AsKebabCase("Hello World").to_string())?,
        "id" => {
            let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, call.context()?.key.as_bytes());
            record.set("id", id.to_string())?;
        }
        "error" => return Err("asked to fail".into()),
        "panic" => {
            println!("so far");
            panic!("giving up");
        }
        "crash" => _ = black_box([0; 2][black_box(2)]), // crashes here
        "clock" => _ = black_box(std::time::SystemTime::now()),
        _ => {}
    }
    Ok(Outcome::EDITED)
}

fn widen([health, mana]: [i32; 2]) -> Result<[u32; 3]> {
    Ok([(health as f32 / 100.0).to_bits(), mana as u32, 0])
}

fn health_to_ratio(record: &mut Document) -> Result<()> {
    let health: f64 = record.get("health")?;
    record.set("health", health / 100.0)?;
    record.insert("shield", 0)?;
    Ok(())
}

fn relay(record: &mut Document) -> Result<()> {
    Ok(record.at_mut("via")?.push("rust")?)
}
