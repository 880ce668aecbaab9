use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Go to these setpoints.
    Move,
    /// Stay at the current ones.
    Hold,
    /// No setting in reach keeps every limit with confidence. These setpoints do the least harm.
    Infeasible,
    /// The model cannot speak for this state. The setpoints are the current ones.
    AskOperator,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Move => "move",
            Self::Hold => "hold",
            Self::Infeasible => "infeasible",
            Self::AskOperator => "ask_operator",
        }
    }
}

/// A plant's next setpoints.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub verdict: Verdict,
    pub setpoints: Vec<f64>,
    /// Predicted at those setpoints. Empty where the state lacks a value.
    pub outcomes: Vec<surrogate::Estimate>,
    /// The predicted cost at the current setpoints less that at these.
    pub saving: f64,
    /// The limits that stand in the way of a cheaper setting, or that are in doubt.
    pub binding: Vec<String>,
    pub reason: String,
}

impl Advice {
    /// Advice to stay, without a prediction.
    pub fn stay(verdict: Verdict, current: &[f64], reason: String) -> Self {
        Self { verdict, setpoints: current.to_vec(), outcomes: Vec::new(), saving: 0.0, binding: Vec::new(), reason }
    }
}
