//! Wraps a few lines of WebAssembly text as a plugin.

use serde_json::json;

pub const DOMAIN: &str = "guest";
pub const PAGE: u32 = 1 << 16;
/// Where the memory ends, unless a guest declares its own.
pub const END: u32 = 2 * PAGE;
/// The unit in which the sandbox tracks writes.
pub const CARD: u32 = 128;

/// The pieces that go into `guest.wat`.
#[derive(Clone, Copy, Default)]
pub struct Guest<'a> {
    /// The body of `migrate`.
    pub step: &'a str,
    pub prepare: &'a str,
    /// Runs before each allocation, and may return an address of its own.
    pub realloc: &'a str,
    /// More of the main module.
    pub items: &'a str,
    pub imports: &'a str,
    /// Declares or imports the memory.
    pub memory: Option<&'a str>,
    /// What comes before the main module in the component.
    pub parts: &'a str,
    /// The main module's instantiation arguments.
    pub arguments: &'a str,
    /// More canonical options for `migrate`.
    pub options: &'a str,
    /// Whether the step asks for its context.
    pub context: bool,
}

impl<'a> Guest<'a> {
    pub fn step(step: &'a str) -> Self {
        Self {
            step,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let step =
            json!({"from_version": 1, "to_version": 2, "drops": true, "context": self.context});
        let manifest = json!({"name": DOMAIN, "compatibility": {"migration_steps": [step]}});
        let manifest = manifest.to_string();
        let text = format!(
            include_str!("guest.wat"),
            manifest = manifest.replace('"', "\\\""),
            manifest_length = manifest.len(),
            memory = self.memory.unwrap_or("(memory 2)"),
            step = self.step,
            prepare = self.prepare,
            realloc = self.realloc,
            items = self.items,
            imports = self.imports,
            parts = self.parts,
            arguments = self.arguments,
            options = self.options,
        );
        wat::parse_str(text).unwrap_or_else(|error| panic!("{error}"))
    }
}

/// A record that a step sees as `$a`, `$b` and so on.
pub fn record<const N: usize>(words: [u32; N]) -> Vec<u8> {
    let mut bytes = words.map(u32::to_le_bytes).concat();
    bytes.resize(bytes.len().max(16), 0);
    bytes
}

/// Code that runs the one of these pieces whose index is `$a`.
pub fn switch(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut code = String::new();
    for (index, piece) in pieces.into_iter().enumerate() {
        let piece = piece.as_ref();
        code += &format!("(if (i32.eq (local.get $a) (i32.const {index})) (then {piece}))\n");
    }
    code
}

/// An instruction that stores, with its width.
#[derive(Clone, Copy)]
pub struct Store {
    pub width: u32,
    name: &'static str,
    lane: &'static str,
}

pub const STORES: [Store; 14] = {
    const fn store(name: &'static str, width: u32, lane: &'static str) -> Store {
        Store { width, name, lane }
    }
    [
        store("i32.store8", 1, ""),
        store("i32.store16", 2, ""),
        store("i32.store", 4, ""),
        store("i64.store8", 1, ""),
        store("i64.store16", 2, ""),
        store("i64.store32", 4, ""),
        store("i64.store", 8, ""),
        store("f32.store", 4, ""),
        store("f64.store", 8, ""),
        store("v128.store8_lane", 1, "1"),
        store("v128.store16_lane", 2, "1"),
        store("v128.store32_lane", 4, "1"),
        store("v128.store64_lane", 8, "1"),
        store("v128.store", 16, ""),
    ]
};

impl Store {
    /// Code that stores a value without any zero byte. `between` runs once the address is known.
    pub fn code(&self, address: &str, offset: u32, between: &str) -> String {
        let Self { name, lane, .. } = self;
        let value = match &name[..3] {
            "i32" => "i32.const 0x11223344",
            "i64" => "i64.const 0x1122334455667788",
            "f32" => "f32.const 1.1",
            "f64" => "f64.const 1.1",
            _ => "v128.const i64x2 0x1122334455667788 0x2132435465768798",
        };
        format!("{address} {between} ({value}) ({name} offset={offset} {lane})\n")
    }
}
