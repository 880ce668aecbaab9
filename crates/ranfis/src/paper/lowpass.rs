//! The papers' fifth-order IIR low-pass, as a Butterworth filter run forwards only.

use std::f64::consts::PI;

use biquad::{Biquad, Coefficients, DirectForm2Transposed, Type};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LowPass {
    /// `b0`, `b1`, `b2`, `a1` and `a2` of each section.
    sections: [[f64; 5]; 3],
}

/// Each section's two delays. `None` before the first sample.
pub type Delays = Option<[[f64; 2]; 3]>;

impl LowPass {
    /// `cutoff` is a share of the Nyquist frequency. From 1 up there is nothing to remove, and so no filter.
    pub fn new(cutoff: f64) -> Option<Self> {
        let section = |kind, q| {
            let Coefficients { b0, b1, b2, a1, a2 } = Coefficients::from_normalized_params(kind, cutoff, q).ok()?;
            Some([b0, b1, b2, a1, a2])
        };
        let pole_pair = |angle: f64| section(Type::LowPass, 0.5 / angle.cos());
        let real_pole = section(Type::SinglePoleLowPass, 1.0)?;
        Some(Self { sections: [real_pole, pole_pair(PI / 5.0)?, pole_pair(2.0 * PI / 5.0)?] })
    }

    /// Starts as if the first sample had always been there.
    pub fn run(&self, delays: &mut Delays, sample: f64) -> f64 {
        let settled = |[b0, _, b2, _, a2]: [f64; 5]| [(1.0 - b0) * sample, (b2 - a2) * sample];
        let delays = delays.get_or_insert_with(|| self.sections.map(settled));
        self.sections.iter().zip(delays).fold(sample, |input, (&[b0, b1, b2, a1, a2], delays)| {
            let mut section = DirectForm2Transposed::<f64>::new(Coefficients { a1, a2, b0, b1, b2 });
            [section.s1, section.s2] = *delays;
            let output = section.run(input);
            *delays = [section.s1, section.s2];
            output
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_scipy() {
        // sos = butter(5, 0.3, output="sos"); sosfilt(sos, x, zi=sosfilt_zi(sos) * x[0])
        let expected = [
            (2.0, 2.0),
            (2.0, 2.0),
            (5.0, 2.020_799_588_390_427_7),
            (-1.0, 2.124_296_293_883_675),
            (0.0, 2.293_849_387_518_255_5),
            (3.0, 2.290_885_479_739_449_3),
            (8.0, 1.946_943_568_729_316_2),
            (8.0, 1.690_669_003_740_759_5),
            (8.0, 2.369_932_469_133_318_3),
            (1.0, 4.265_787_659_967_342_5),
        ];
        let (filter, mut delays) = (LowPass::new(0.3).unwrap(), None);
        for (sample, output) in expected {
            assert!((filter.run(&mut delays, sample) - output).abs() < 1e-12, "{output}");
        }
        assert!(LowPass::new(1.0).is_none());
    }
}
