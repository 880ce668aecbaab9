#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the target is percent efficiency, from 30 to 90, not {0}")]
    Target(f64),
    #[error("being late must cost from 0.01 to 100 times as much as being early, not {0} times")]
    Cost(f64),
    #[error("an efficiency is a percentage up to 100, such as 85, not {0}")]
    Efficiency(f64),
    #[error("{0}")]
    Description(#[from] domain::site::DescriptionError),
    #[error("there is no campaign to train on")]
    NoCampaign,
    #[error("{campaign} has {hours:.1} loaded hours with both an inlet and an outlet; a campaign needs at least 8")]
    TooLittleLoad { campaign: String, hours: f64 },
    #[error(
        "no campaign reaches the target of {target}%: the lowest efficiency is {lowest:.1}%, in {campaign}; \
         log a campaign for longer, or raise the target"
    )]
    NeverReached { target: f64, lowest: f64, campaign: String },
    #[error(
        "{campaign} begins at {first:.1}% efficiency, below the target of {target}%; begin it at a filter change, \
         check that inlet and outlet are not swapped, or lower the target"
    )]
    BeginsSpent { target: f64, first: f64, campaign: String },
    #[error(
        "the efficiency in {campaign} recovers from {from:.0}% to {to:.0}%, as after a filter change; \
         give each campaign as a file of its own"
    )]
    Recovers { campaign: String, from: f64, to: f64 },
    #[error("by its description this bed is below the target of {0}% when fresh; check its carbon mass and airflow")]
    TooShallow(f64),
    #[error("the row at {time} comes after one at {latest}; a campaign is assessed oldest row first")]
    OutOfOrder { time: String, latest: String },
    #[error("a breakthrough curve needs at least 6 points with a load above zero and a rising outlet")]
    NoCurve,
}

/// Refuses what is no percentage, and what is far more likely a fraction than one.
pub fn check_efficiency(percent: f64) -> Result<(), Error> {
    if percent == 0.0 || percent > 1.0 && percent <= 100.0 { Ok(()) } else { Err(Error::Efficiency(percent)) }
}
