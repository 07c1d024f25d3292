//! Turns a short `br_table` into comparisons. LLVM makes a table of nearly every `match`, and
//! Cranelift an indirect jump of every table, which costs more than a few branches do.

use wasm_encoder::InstructionSink;
use wasmparser::{BlockType, BrTable, Operator};

const MOST_TARGETS: u32 = 4;

/// For each enclosing block, whether it has no type. `br_if` is stricter than `br_table` about
/// the values that a branch carries, so only branches with none are rewritten.
#[derive(Default)]
pub struct Labels(Vec<bool>);

impl Labels {
    pub fn step(&mut self, operator: &Operator) {
        use Operator::{Block, End, If, Loop};
        match *operator {
            Block { blockty } | Loop { blockty } | If { blockty } => {
                self.0.push(blockty == BlockType::Empty)
            }
            End => _ = self.0.pop(),
            _ => {}
        }
    }

    /// Returns whether it has written code in the table's place. `index` is a free local.
    pub fn compare(
        &self,
        table: &BrTable,
        index: u32,
        code: &mut InstructionSink,
    ) -> wasmparser::Result<bool> {
        // All targets take as many values as the default does.
        let default = table.default();
        if table.len() > MOST_TARGETS || self.0.iter().rev().nth(default as usize) != Some(&true) {
            return Ok(false);
        }
        code.local_set(index);
        for (target, value) in table.targets().zip(0..) {
            let target = target?;
            if target != default {
                code.local_get(index).i32_const(value).i32_eq();
                code.br_if(target);
            }
        }
        code.br(default);
        Ok(true)
    }
}
