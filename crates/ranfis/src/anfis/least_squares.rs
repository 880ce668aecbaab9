//! The consequents that fit best, for fixed premises.
//!
//! An entry of the normal equations is a sum of `strength(r) strength(s) x(i) x(j)`. On a grid that depends only on
//! the unordered pair of bells along each axis and the unordered pair of inputs, so eight inputs with two bells each
//! have 3^8 x 45 distinct entries among 2304^2. One matrix product gives them all.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{MAX_BELLS, Premise, Samples, extend_products, rule_count};
use crate::linalg;

const ROWS_A_PRODUCT: usize = 256;
/// Fixed, so that sums do not depend on the number of cores.
const PARTS: usize = 4;

fn pair_count(items: usize) -> usize {
    items * (items + 1) / 2
}

fn pair_index(a: usize, b: usize) -> usize {
    pair_count(a.max(b)) + a.min(b)
}

fn pair_products(items: &[f64], products: &mut Vec<f64>) {
    products.clear();
    for (index, a) in items.iter().enumerate() {
        products.extend(items[..=index].iter().map(|b| a * b));
    }
}

/// The distinct entries, with the pair of inputs running fastest, and the right-hand side.
fn sums(premises: &[Premise], samples: Samples) -> (DMatrix<f64>, DVector<f64>) {
    let terms = samples.width + 1;
    let pairs = |premises: &[Premise]| premises.iter().map(|premise| pair_count(premise.bells.len())).product();
    let sizes =
        |split| -> (usize, usize) { (pairs(&premises[..split]), pairs(&premises[split..]) * pair_count(terms)) };
    // The two factors are built row by row, which is cheapest when they are about the same size.
    let split = (0..=premises.len()).min_by_key(|&split| sizes(split).0 + sizes(split).1).unwrap_or(0);
    let (outer_size, inner_size) = sizes(split);

    let mut entries = DMatrix::zeros(inner_size, outer_size);
    let mut right = DVector::zeros(rule_count(premises) * terms);
    let mut outers = DMatrix::zeros(outer_size, ROWS_A_PRODUCT);
    let mut inners = DMatrix::zeros(inner_size, ROWS_A_PRODUCT);
    let [mut outer, mut inner, mut factors, mut design, mut padded] = [(); 5].map(|()| Vec::new());
    for chunk in samples.chunks(ROWS_A_PRODUCT) {
        for (row, (inputs, target)) in chunk.rows().enumerate() {
            for (products, start) in [(&mut outer, 1.0), (&mut inner, 1.0), (&mut design, target)] {
                products.clear();
                products.push(start);
            }
            for (axis, premise) in premises.iter().enumerate() {
                let shares: [f64; MAX_BELLS] = premise.shares(inputs);
                let shares = &shares[..premise.bells.len()];
                pair_products(shares, &mut factors);
                extend_products(if axis < split { &mut outer } else { &mut inner }, &factors);
                extend_products(&mut design, shares);
            }
            padded.clear();
            padded.extend(inputs.iter().chain(&[1.0]));
            pair_products(&padded, &mut factors);
            extend_products(&mut inner, &factors);
            for (sums, weight) in right.as_mut_slice().chunks_exact_mut(terms).zip(&design) {
                sums.iter_mut().zip(&padded).for_each(|(sum, term)| *sum += weight * term);
            }
            outers.as_mut_slice()[row * outer_size..][..outer_size].copy_from_slice(&outer);
            inners.as_mut_slice()[row * inner_size..][..inner_size].copy_from_slice(&inner);
        }
        let rows = chunk.targets.len();
        entries.gemm(1.0, &inners.columns(0, rows), &outers.columns(0, rows).transpose(), 1.0);
    }
    (entries, right)
}

/// Where the entries for two rules begin, in units of the pairs of inputs.
fn rule_pair(premises: &[Premise], mut first: usize, mut second: usize) -> usize {
    let (mut index, mut stride) = (0, 1);
    for bells in premises.iter().rev().map(|premise| premise.bells.len()) {
        index += stride * pair_index(first % bells, second % bells);
        (first, second, stride) = (first / bells, second / bells, stride * pair_count(bells));
    }
    index
}

/// Minimises the mean squared error plus `ridge` times the consequents' squared length.
pub fn consequents(premises: &[Premise], samples: Samples, ridge: f64) -> Option<Vec<f64>> {
    let parts: Vec<_> = samples.chunks(samples.targets.len().div_ceil(PARTS).max(ROWS_A_PRODUCT)).collect();
    let parts: Vec<_> = parts.into_par_iter().map(|part| sums(premises, part)).collect();
    let (entries, right) = parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;

    let (rules, terms) = (rule_count(premises), samples.width + 1);
    let mut gram = DMatrix::zeros(rules * terms, rules * terms);
    gram.as_mut_slice().par_chunks_exact_mut(rules * terms * terms).enumerate().for_each(|(second, columns)| {
        for first in second..rules {
            let block = &entries.as_slice()[rule_pair(premises, first, second) * pair_count(terms)..];
            for (j, column) in columns.chunks_exact_mut(rules * terms).enumerate() {
                (0..terms).for_each(|i| column[first * terms + i] = block[pair_index(i, j)]);
            }
        }
    });
    (0..rules * terms).for_each(|term| gram[(term, term)] += ridge * samples.targets.len() as f64);
    Some(linalg::solve(gram, right)?.data.into())
}
