//! Work of many kinds as rustc compiles it: vectors, bulk memory, indirect calls, jump tables and recursion.

use std::arch::wasm32::*;
use std::collections::BTreeMap;
use std::hint::black_box;

fn numbers(seed: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(seed), |n| {
        Some(n.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    })
}

/// Uses each form of immediate that a vector instruction can have: none, a lane, an address, both, and sixteen bytes.
#[unsafe(no_mangle)]
extern "C" fn vectors(n: u32) -> u64 {
    let mut data: Vec<u32> = numbers(n).take(4 * n as usize + 4).collect();
    let mut v = black_box(u32x4(1, 2, 3, 4));
    for chunk in data.chunks_exact_mut(4) {
        let at = black_box(chunk.as_mut_ptr());
        // SAFETY: each access stays within the chunk's sixteen bytes.
        unsafe {
            v = i32x4_add(
                i32x4_dot_i16x8(v, v128_load(at.cast())),
                v128_load32_splat(at.add(1)),
            );
            v = i8x16_shuffle::<3, 11, 16, 0, 31, 2, 12, 14, 5, 4, 17, 7, 9, 8, 30, 1>(
                v,
                u16x8_load_extend_u8x8(at.cast()),
            );
            v = v128_load16_lane::<3>(
                v128_xor(v, u32x4(0x0b0b_0303, 0x0c0d_0e10, 0xfd, 0x4003)),
                at.add(2).cast(),
            );
            let root = u32x4_trunc_sat_f32x4(f32x4_sqrt(f32x4_convert_u32x4(v)));
            v = v128_bitselect(
                u8x16_add_sat(v, root),
                u8x16_swizzle(v, u8x16_popcnt(v)),
                i16x8_gt(v, root),
            );
            v = u8x16_replace_lane::<11>(v, u8x16_bitmask(v) as u8);
            v128_store32_lane::<2>(v, at.add(3));
        }
    }
    data.iter().map(|&x| u64::from(x)).sum::<u64>()
        ^ u64x2_extract_lane::<0>(v)
        ^ u64x2_extract_lane::<1>(v)
}

#[unsafe(no_mangle)]
extern "C" fn library(n: u32) -> u64 {
    let steps: [&dyn Fn(u32) -> String; 3] = [
        &|x| format!("{x:x}"),
        &|x| (f64::from(x) / 7.0).to_string(),
        &|x| "é".repeat(x as usize % 99),
    ];
    let mut counts = BTreeMap::new();
    for x in numbers(n).take(n as usize + 1) {
        *counts
            .entry(black_box(steps)[x as usize % 3](x).to_uppercase())
            .or_insert(0u64) += 1;
    }
    let mut bytes = format!("{counts:?}").into_bytes();
    bytes.resize(bytes.len() + 100 * n as usize, 7);
    bytes.rotate_left(n as usize);
    bytes[n as usize..].sort_unstable();
    bytes.iter().fold(0, |hash, &byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    })
}

/// Traps for 3.
#[unsafe(no_mangle)]
extern "C" fn machine(n: u32) -> u64 {
    assert!(n != 3);
    numbers(n)
        .take(n as usize)
        .fold(1, |sum: u64, x| match x >> 29 {
            0 => sum.rotate_left(x),
            1 if n > 20 => sum ^ machine(n / 5).wrapping_mul(3),
            2 => sum / u64::from(x | 1),
            3 => (sum as f64).sqrt() as u64,
            4 => sum.wrapping_add(x as i8 as u64),
            _ => sum.wrapping_mul(x.into()) | 1,
        })
}
