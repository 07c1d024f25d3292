;; Copies exactly $length bytes from $from to $to. memory.copy calls into the host, which only
;; long copies repay.
(block $copied
  (if (i32.le_u (local.tee $last (i32.sub (local.get $length) (i32.const 8))) (i32.const 8))
    (then
      (i64.store ${TO} (local.get $to) (i64.load ${FROM} (local.get $from)))
      (i64.store ${TO} (i32.add (local.get $to) (local.get $last))
        (i64.load ${FROM} (i32.add (local.get $from) (local.get $last))))
      (br $copied)))
  (local.set $at (i32.const 0))
  (if (i32.gt_u (local.get $length) (i32.const 128))
    (then
      (memory.copy ${TO} ${FROM} (local.get $to) (local.get $from) (local.get $length))
      (br $copied)))
  (if (i32.gt_u (local.get $length) (i32.const 16))
    (then
      (local.set $last (i32.sub (local.get $length) (i32.const 16)))
      (loop $blocks
        (v128.store ${TO} (i32.add (local.get $to) (local.get $at))
          (v128.load ${FROM} (i32.add (local.get $from) (local.get $at))))
        (br_if $blocks
          (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $last))))
      (v128.store ${TO} (i32.add (local.get $to) (local.get $last))
        (v128.load ${FROM} (i32.add (local.get $from) (local.get $last))))
      (br $copied)))
  (loop $bytes
    (if (i32.lt_u (local.get $at) (local.get $length))
      (then
        (i32.store8 ${TO} (i32.add (local.get $to) (local.get $at))
          (i32.load8_u ${FROM} (i32.add (local.get $from) (local.get $at))))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br $bytes)))))
