;; A plugin whose every step goes by a record's first byte: `k` keeps the record, `d` drops it,
;; `e` fails it, and anything else gets a `!` appended. MANIFEST is replaced by its manifest.
(component
  (core module $steps
    (memory (export "memory") 64)
    (data (i32.const 64) "asked to fail")
    (data (i32.const 1024) "MANIFEST\00")
    (global $free (mut i32) (i32.const 65536))

    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      ;; One byte more, for the `!`.
      (global.set $free (i32.add (global.get $free) (i32.add (local.get $size) (i32.const 1)))))

    (func (export "describe") (result i32)
      (local $length i32)
      (loop $text
        (br_if $text
          (i32.load8_u offset=1024 (local.tee $length (i32.add (local.get $length) (i32.const 1))))))
      (i32.store (i32.const 32) (i32.const 1024))
      (i32.store (i32.const 36) (local.get $length))
      (i32.const 32))

    (func (export "prepare") (param i32 i32) (result i32) (i32.const 0))

    (func (export "migrate") (param i32) (param $old i32) (param $length i32) (param i32 i32) (result i32)
      (local $first i32)
      (local.set $first (i32.load8_u (local.get $old)))
      (block $done
        (br_if $done (i32.eq (local.get $first) (i32.const 0x6b)))
        (if (i32.eq (local.get $first) (i32.const 0x64))
          (then (i32.store (i32.const 4) (i32.const 2)) (br $done)))
        (if (i32.eq (local.get $first) (i32.const 0x65))
          (then
            (i32.store (i32.const 0) (i32.const 1))
            (i32.store (i32.const 4) (i32.const 64))
            (i32.store (i32.const 8) (i32.const 13))
            (br $done)))
        (i32.store8 (i32.add (local.get $old) (local.get $length)) (i32.const 0x21))
        (i32.store (i32.const 4) (i32.const 1))
        (i32.store (i32.const 8) (local.get $old))
        (i32.store (i32.const 12) (i32.add (local.get $length) (i32.const 1))))
      (i32.const 0)))

  (core instance $steps (instantiate $steps))
  (alias core export $steps "memory" (core memory $memory))
  (alias core export $steps "realloc" (core func $realloc))
  (type $outcome (variant (case "unchanged") (case "replaced" (list u8)) (case "dropped")))
  (type $migrated (record (field "outcome" $outcome) (field "losses" (list string))))
  (func $describe (result string)
    (canon lift (core func $steps "describe") (memory $memory)))
  (func $prepare (param "parameters" string) (result (result (error string)))
    (canon lift (core func $steps "prepare") (memory $memory) (realloc $realloc)))
  (func $migrate (param "step" u32) (param "old" (list u8)) (param "context" string)
    (result (result $migrated (error string)))
    (canon lift (core func $steps "migrate") (memory $memory) (realloc $realloc)))
  (instance $migrations
    (export "outcome" (type $outcome))
    (export "migrated" (type $migrated))
    (export "describe" (func $describe))
    (export "prepare" (func $prepare))
    (export "migrate" (func $migrate)))
  (export "upcaster:plugin/migrations@1.0.0" (instance $migrations)))
