use upcaster_sdk::{Document, Result};

upcaster_sdk::plugin! {
    name: "PLUGIN_NAME",
    steps: [
        document(health_to_ratio) {
            from: 1,
            to: 2,
            summary: "health becomes a ratio, and there is a shield",
            examples: [{ old: {"health": 75}, new: {"health": 0.75, "shield": 0} }],
        },
    ],
}

fn health_to_ratio(record: &mut Document) -> Result<()> {
    let health: f64 = record.get("health")?;
    record.set("health", health / 100.0)?;
    record.insert("shield", 0)?;
    Ok(())
}
