;; Passes the $length bytes at $from as the canonical ABI does: in a block that the guest
;; allocates, and whose address is left in $to.
(local.set $to (call $guest_realloc (i32.const 0) (i32.const 0) (i32.const 1) (local.get $length)))
(block $lowered
  (block $marked
    ;; A short block lies in the cards of its two ends, which are usually dirty already.
    (local.set $last (i32.add (local.get $to) (i32.sub (local.get $length) (i32.const 1))))
    (if (i32.le_u (i32.sub (local.get $length) (i32.const 1)) (i32.const {CARD_BYTES}))
      (then
        (br_if $marked
          (i32.and
            (i32.load8_u $marks offset={DIRTY} (i32.shr_u (local.get $to) (i32.const {CARD_SHIFT})))
            (i32.load8_u $marks offset={DIRTY} (i32.shr_u (local.get $last) (i32.const {CARD_SHIFT})))))))
    ;; An empty block need only begin within the memory.
    (br_if $lowered
      (i32.and
        (i32.eqz (local.get $length))
        (i32.lt_u (i32.shr_u (local.get $to) (i32.const 16)) (global.get $snapshot_pages))))
    (call $mark_range (local.get $to) (local.get $length)))
  {COPY_IN})
