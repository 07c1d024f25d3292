// What a plugin imports. `upcaster.d.ts` describes it.

export const UNCHANGED = Symbol("UNCHANGED");
export const DROPPED = Symbol("DROPPED");
