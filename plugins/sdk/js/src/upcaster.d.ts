/** A step returns this to leave the record as it is stored, whatever it has edited. */
export const UNCHANGED: unique symbol;
/** A step with `drops: true` returns this to delete the record. */
export const DROPPED: unique symbol;

/**
 * A parsed JSON value. An integer beyond 2^53 is a `bigint`, and a number too large for a double
 * is a `JSON.rawJSON`. Annotate the step's parameter to say more.
 */
// biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, only the author knows the shape.
export type Json = any;

/** A generation, or a semantic version. As `from`, a string may be a range. */
export type Version = number | string;

/** The default export of `plugin.js` or `plugin.ts`. */
export interface Plugin {
  /** Also the default domain. */
  name: string;
  version?: string;
  steps: Step[];
  /** Runs before any record. Each step sees what it left in variables; throwing refuses the run. */
  prepare?(parameters: Record<string, Json>): void;
  domains?: Record<string, Domain>;
  incompatible?: Rule[];
  requires?: Rule[];
}

/** A step's second argument. */
export interface Call {
  /** The run's parameters. */
  readonly parameters: Record<string, Json>;
  /** Only for a step with `context: true`. */
  readonly context: { key: string; fromVersion: Version };
  /** Reports a value that was lost, or replaced by a guess. */
  reportLoss(message: string): void;
}

export type Step = JsonStep | BytesStep | DeclarativeStep;

export interface JsonStep extends StepMembers {
  /** Edits the record in place, or returns a new one, `UNCHANGED` or `DROPPED`. */
  json(record: Json, call: Call): unknown;
}

export interface BytesStep extends StepMembers {
  /** Edits the record in place, or returns new bytes, `UNCHANGED` or `DROPPED`. */
  bytes(
    record: Uint8Array<ArrayBuffer>,
    call: Call,
    // biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit.
  ): ArrayBufferView | ArrayBuffer | typeof UNCHANGED | typeof DROPPED | void;
}

/** An edit that upcaster makes itself, such as `config_rename`. */
export interface DeclarativeStep extends StepMembers {
  type: string;
}

/** The members of a step in the manifest, in camel case. */
export interface StepMembers {
  from: Version;
  to: Version;
  domain?: string;
  summary?: string;
  notes?: string | string[];
  risks?: string | string[];
  /** Shown with each record that fails. */
  remedy?: string;
  drops?: boolean;
  context?: boolean;
  /** One with no new side expects a drop. */
  examples?: ({ old: Json; new?: Json } | { oldHex: string; newHex?: string })[];
  oldSize?: number;
  newSize?: number;
  /** `false` if `oldSize` zero bytes are no valid record. */
  zeroCheck?: boolean;
  oldSchema?: Json;
  newSchema?: Json;
  /** A pattern that picks files in a folder. */
  file?: string;
  type?: string;
  /** Those of the step's `type`, spelled as in the manifest. */
  parameters?: Record<string, Json>;
  requiresStitcher?: boolean;
}

export interface Domain {
  current?: Version;
  compatible?: string[];
  /** From JSON Pointers to the domains of the values there. */
  nested?: Record<string, string>;
  layouts?: Record<number, { size: number; fields: Field[] }>;
}

export interface Field {
  name: string;
  type: string;
  offset: number;
  default?: Json;
}

export interface Rule {
  when?: Record<string, Version>;
  domain: string;
  versions: Version;
  reason?: string;
  source?: string;
}
