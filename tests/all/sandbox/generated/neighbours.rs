//! Random control flow around stores off a few locals, where the rewriter shares and defers marks.

use fastrand::Rng;

use crate::sandbox::compare::Paths;
use crate::sandbox::effort;
use crate::sandbox::guest::{CARD, END, Guest, STORES, record, switch};

const FUNCTIONS: u32 = 16;
const MOST_DEPTH: usize = 4;
const RECORDS: usize = 200;

/// Distances at which the rewriter's decisions change: the overhang, a card, and both.
const DISTANCES: [u32; 18] = [
    0, 0, 1, 4, 8, 15, 16, 17, 24, 32, 64, 112, 127, 128, 129, 144, 145, 256,
];

/// Writes one function, whose parameters are the addresses `$p0` to `$p2` and the `$bits` that
/// decide its branches.
struct Writer<'a> {
    random: &'a mut Rng,
    /// It may call those before it.
    function: u32,
    /// The labels of the enclosing blocks, which it may leave.
    exits: Vec<String>,
    depth: usize,
    /// How far past `$p0` the last neighbour ends.
    neighbour_end: u32,
}

impl Writer<'_> {
    /// Mostly the same one, so that stores have neighbours.
    fn local(&mut self) -> String {
        format!("$p{}", [0, 0, 0, 0, 1, 2][self.random.usize(..6)])
    }

    fn distance(&mut self) -> u32 {
        match self.random.u8(..4) {
            0 => self.random.u32(..2 * CARD),
            1 => self.random.u32(..20),
            _ => self.random.choice(DISTANCES).unwrap(),
        }
    }

    fn plus_constant(&mut self, value: &str) -> String {
        let constant = self.distance() as i32 * if self.random.bool() { 1 } else { -1 };
        match self.random.u8(..8) {
            0 => format!("(i32.sub {value} (i32.const {constant}))"),
            1 => format!("(i32.add (i32.const {constant}) {value})"),
            _ => format!("(i32.add {value} (i32.const {constant}))"),
        }
    }

    /// A new value for a local: near its old one, some cards away, or another local's.
    fn moved(&mut self, local: &str) -> String {
        match self.random.u8(..4) {
            0 => format!("(local.get $p{})", self.random.u8(..3)),
            1 => self.plus_constant(&format!("(local.get {local})")),
            _ => format!("(i32.sub (local.get {local}) (i32.const {}))", 3 * CARD),
        }
    }

    fn assignment(&mut self) -> String {
        let local = self.local();
        format!("(local.set {local} {})", self.moved(&local))
    }

    fn address(&mut self) -> String {
        let local = self.local();
        let mut address = match self.random.u8(..16) {
            0 => format!("(local.tee {local} {})", self.moved(&local)),
            1 => format!(
                "(select (local.get $p1) (local.get {local}) {})",
                self.condition()
            ),
            2 => format!("(block (result i32) (local.get {local}))"),
            _ => format!("(local.get {local})"),
        };
        while self.random.u8(..4) == 0 {
            address = self.plus_constant(&address);
        }
        address
    }

    fn condition(&mut self) -> String {
        let bit = 1 << self.random.u8(..31);
        format!("(i32.and (local.get $bits) (i32.const {bit}))")
    }

    /// What runs while an address waits on the stack.
    fn interruption(&mut self) -> String {
        match self.random.u8(..16) {
            0 => self.assignment(),
            1 => self.statement(),
            _ => String::new(),
        }
    }

    fn store(&mut self) -> String {
        let store = self.random.choice(STORES).unwrap();
        store.code(&self.address(), self.distance(), &self.interruption())
    }

    /// A store that the mark of the last one like it covers, or only just does not.
    fn neighbour(&mut self) -> String {
        let store = self.random.choice(STORES).unwrap();
        let end = &mut self.neighbour_end;
        let step = self
            .random
            .choice([
                0, 0, 0, 1, 1, -1, -8, -16, -17, -64, -128, -145, 16, 128, 129,
            ])
            .unwrap();
        *end = end.saturating_add_signed(step).max(store.width);
        store.code("(local.get $p0)", *end - store.width, "")
    }

    fn bulk_write(&mut self) -> String {
        let (address, between, length) = (self.address(), self.interruption(), self.distance());
        // The source is never near the end, since reading beyond it is where the paths differ.
        let name = self.random.choice(["memory.copy", "memory.fill"]).unwrap();
        format!("{address} {between} (i32.const 0x10055) (i32.const {length}) ({name})")
    }

    fn exit(&mut self) -> String {
        self.random.choice(&self.exits).unwrap().clone()
    }

    fn statements(&mut self, most: usize) -> String {
        let count = self.random.usize(1..=most);
        (0..count).map(|_| self.statement() + "\n").collect()
    }

    /// The label of a block or an `if`, and what goes within.
    fn scope(&mut self, within: impl FnOnce(&mut Self) -> String) -> String {
        let label = format!("$exit{}", self.depth);
        self.exits.push(label.clone());
        self.depth += 1;
        let body = within(self);
        self.depth -= 1;
        self.exits.pop();
        format!("{label} {body}")
    }

    fn repetition(&mut self) -> String {
        let turns = format!("$turns{}", self.depth);
        self.depth += 1;
        let (mut before, mut body) = (String::new(), String::new());
        if self.random.bool() {
            (before, body) = (self.neighbour(), self.neighbour());
        }
        body += &self.statements(4);
        self.depth -= 1;
        format!(
            "{before} (local.set {turns} (i32.const {}))
             (loop {body}
               (local.set $bits (i32.rotl (local.get $bits) (i32.const 5)))
               (br_if 0 (local.tee {turns} (i32.sub (local.get {turns}) (i32.const 1)))))",
            self.random.u8(2..4)
        )
    }

    fn call(&mut self, instruction: &str) -> String {
        let callee = self.random.u32(..self.function);
        let addresses = [(); 3].map(|()| self.address()).join(" ");
        format!("({instruction} $f{callee} {addresses} (local.get $bits))")
    }

    fn statement(&mut self) -> String {
        let may_nest = self.depth < MOST_DEPTH;
        match self.random.u8(..64) {
            0..8 => self.assignment(),
            8..13 => self.bulk_write(),
            13..17 if may_nest => format!("(block {})", self.scope(|w| w.statements(4))),
            17..22 if may_nest => self.repetition(),
            22..27 if may_nest => {
                let condition = self.condition();
                let arms = |w: &mut Self| {
                    let (then, otherwise) = (w.statements(3), w.statements(3));
                    format!("{condition} (then {then}) (else {otherwise})")
                };
                format!("(if {})", self.scope(arms))
            }
            27..31 => format!("(br_if {} {})", self.exit(), self.condition()),
            31 if self.depth > 1 => {
                let exits = [(); 3].map(|()| self.exit()).join(" ");
                format!("(br_table {exits} (i32.and (local.get $bits) (i32.const 3)))")
            }
            32 if self.depth > 1 => format!("(br {})", self.exit()),
            33 if self.depth > 1 => "(return)".to_owned(),
            34 if self.depth > 1 && self.function > 0 => self.call("return_call"),
            35 if self.function > 0 => self.call("call"),
            36 => "(drop (memory.grow (i32.const 1)))".to_owned(),
            37..52 => self.neighbour(),
            _ => self.store(),
        }
    }
}

fn function(random: &mut Rng, function: u32) -> String {
    let mut writer = Writer {
        random,
        function,
        exits: Vec::new(),
        depth: 0,
        neighbour_end: 16,
    };
    let body = writer.scope(|writer| writer.statements(12));
    let counters = String::from_iter((0..MOST_DEPTH).map(|n| format!("(local $turns{n} i32)")));
    format!(
        "(func $f{function} (param $p0 i32) (param $p1 i32) (param $p2 i32) (param $bits i32)
           {counters} (block {body}))\n"
    )
}

/// Mostly near the edge of a card, and now and then near the end of the memory.
fn address(random: &mut Rng) -> u32 {
    let edge = match random.u8(..24) {
        0 => END - CARD * random.u32(..3),
        _ => CARD * random.u32(48..232),
    };
    edge - random.choice(DISTANCES).unwrap() + random.u32(..4) - 2
}

#[test]
fn stores_that_share_marks_are_undone() {
    let checksums = "
        (call $emit_checksum (i32.const 0) (i32.const 0x8000))
        (call $emit_checksum (i32.const 0x1e000) (i32.const 0x20000))";
    let calls = switch((0..FUNCTIONS).map(|index| {
        format!(
            "(call $f{index}
               (local.get $b) (local.get $c) (local.get $d) (i32.load offset=16 (local.get $old)))"
        )
    }));
    let step = &format!(
        "{checksums} {calls} {checksums}
         (call $emit (memory.grow (i32.const 0)))
         (if (i32.gt_u (memory.size) (i32.const 2))
           (then (call $emit_checksum (i32.const 0x20000) (i32.const 0x21000))))"
    );
    let (mut migrated, mut all) = (0, 0);
    for mut random in effort::cases(24) {
        let items = &String::from_iter((0..FUNCTIONS).map(|index| function(&mut random, index)));
        let paths = Paths::of(Guest {
            items,
            prepare: "(call $scramble (i32.const 0x10000) (i32.const 0x10200))",
            ..Guest::step(step)
        });
        let records = [(); RECORDS].map(|()| {
            let [b, c, d] = [(); 3].map(|()| address(&mut random));
            record([random.u32(..FUNCTIONS), b, c, d, random.u32(..)])
        });
        let verdicts = paths.agree(&records);
        migrated += verdicts.iter().filter(|v| v.is_migrated()).count();
        all += RECORDS;
    }
    println!("\n{migrated} of {all} records were migrated");
    assert!(migrated > all * 3 / 4 && migrated < all);
}
