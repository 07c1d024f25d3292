//! What each instruction does that rewinding must know of.

use wasmparser::{MemArg, Operator, ValType};

pub enum Effect {
    None,
    /// Writes `width` bytes at `offset` from its address operand.
    Store {
        offset: u32,
        width: u32,
        value: ValType,
    },
    /// `memory.copy`.
    Copy,
    /// Any other write to a range, which its first and third operands give.
    Bulk,
    Size,
    Grow,
    /// Changes something that is not restored.
    Taint,
}

/// Complete for the features in [`super::REWINDABLE`].
pub fn effect(operator: &Operator, globals: &[ValType]) -> Effect {
    use Operator::*;
    use ValType::{F32, F64, I32, I64, V128};
    let store = |memarg: &MemArg, width, value| Effect::Store {
        offset: memarg.offset as u32,
        width,
        value,
    };
    match operator {
        I32Store8 { memarg } => store(memarg, 1, I32),
        I32Store16 { memarg } => store(memarg, 2, I32),
        I32Store { memarg } => store(memarg, 4, I32),
        I64Store8 { memarg } => store(memarg, 1, I64),
        I64Store16 { memarg } => store(memarg, 2, I64),
        I64Store32 { memarg } => store(memarg, 4, I64),
        I64Store { memarg } => store(memarg, 8, I64),
        F32Store { memarg } => store(memarg, 4, F32),
        F64Store { memarg } => store(memarg, 8, F64),
        V128Store8Lane { memarg, .. } => store(memarg, 1, V128),
        V128Store16Lane { memarg, .. } => store(memarg, 2, V128),
        V128Store32Lane { memarg, .. } => store(memarg, 4, V128),
        V128Store64Lane { memarg, .. } => store(memarg, 8, V128),
        V128Store { memarg } => store(memarg, 16, V128),
        MemoryCopy { .. } => Effect::Copy,
        MemoryFill { .. } | MemoryInit { .. } => Effect::Bulk,
        MemorySize { .. } => Effect::Size,
        MemoryGrow { .. } => Effect::Grow,
        TableSet { .. }
        | TableGrow { .. }
        | TableFill { .. }
        | TableCopy { .. }
        | TableInit { .. }
        | ElemDrop { .. }
        | DataDrop { .. } => Effect::Taint,
        GlobalSet { global_index } if globals[*global_index as usize].is_reference_type() => {
            Effect::Taint
        }
        _ => Effect::None,
    }
}
