//! A filter model: the tree, and what is known of the bed.

use domain::site::{BedDescription, Period, Problems, TARGETS};
use modelfile::Format;
use serde::{Deserialize, Serialize};

use crate::{Curve, Error, Lesson, Tree, prior::Prior, tracker::FEATURES};

pub const FORMAT: Format = Format { kind: "filter", version: 1 };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A latched tree on load-aware features.
    #[default]
    Auto,
    /// The paper's tree on each row's outlet, kept as a yardstick.
    Paper,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub method: Method,
    /// Percent efficiency.
    pub target: f64,
    /// What an hour on spent carbon costs, over what an hour of good carbon thrown away does.
    pub late_cost: f64,
    pub bed: Option<BedDescription>,
}

impl Default for Options {
    fn default() -> Self {
        Self { method: Method::Auto, target: 70.0, late_cost: 1.0, bed: None }
    }
}

impl Options {
    /// The share of the inlet that passes at the target.
    pub fn share(&self) -> f64 {
        1.0 - self.target / 100.0
    }

    /// The tree that makes the expected cost least if the tracker's chances are right.
    pub(crate) fn least_cost_rule(&self) -> Tree {
        let threshold = 100.0 / (1.0 + self.late_cost);
        Tree::Split { feature: 0, threshold, at_most: Tree::Keep.into(), above: Tree::Replace.into() }
    }

    pub fn check(&self) -> Result<(), Error> {
        if !TARGETS.contains(&self.target) {
            return Err(Error::Target(self.target));
        }
        if !(0.01..=100.0).contains(&self.late_cost) {
            return Err(Error::Cost(self.late_cost));
        }
        let mut problems = Problems::default();
        self.bed.iter().for_each(|bed| bed.check(&mut problems));
        Ok(problems.into_result(())?)
    }
}

/// A training campaign, and how a model trained without it did on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub campaign: String,
    /// When its efficiency fell below the target, in RFC 3339.
    pub breakthrough: Option<String>,
    /// The calendar hours until then.
    pub life_hours: Option<f64>,
    /// The percentage of its running hours (for the paper's tree, loaded rows) with the right verdict.
    pub accuracy: Option<f64>,
    /// How far the date was off at three quarters of its life, in percent of that life.
    pub date_error: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub options: Options,
    pub tree: Tree,
    /// The bed's own campaigns.
    pub lessons: Vec<Lesson>,
    /// Other shops' beds and campaigns, which count while it has none.
    pub peers: Vec<Peer>,
    pub checks: Vec<Check>,
}

/// Another shop's bed, and the mean curve of its campaigns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// Without it, the peer teaches only the curve's shape.
    pub bed: Option<BedDescription>,
    pub curve: Curve,
}

/// An emission limit at the outlet, in the unit of its readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub value: f64,
    pub period: Period,
}

/// A model, made ready for one campaign.
#[derive(Clone, Debug)]
pub struct Setup {
    pub(crate) method: Method,
    pub(crate) tree: Tree,
    pub(crate) prior: Prior,
    pub limits: Vec<Limit>,
}

impl Setup {
    /// The hours of jobs at the usual inlet that fresh carbon is expected to last.
    pub fn loaded_hours(&self) -> f64 {
        self.prior.curve.load / self.prior.booth.level
    }
}

impl Model {
    /// For the bed in `options`, which has no campaign of its own.
    pub fn cold_start(options: Options, peers: Vec<Peer>) -> Result<Self, Error> {
        options.check()?;
        let tree = options.least_cost_rule();
        let options = Options { method: Method::Auto, ..options };
        let model = Self { options, tree, lessons: Vec::new(), peers, checks: Vec::new() };
        model.setup(None).map(|_| model)
    }

    /// For a filling of `carbon_kg`, or of the usual amount.
    pub fn setup(&self, carbon_kg: Option<f64>) -> Result<Setup, Error> {
        let (options, share) = (&self.options, self.options.share());
        let carbon_kg = carbon_kg.or(options.bed.map(|bed| bed.carbon_kg));
        let prior = match (Prior::learnt(&self.lessons, share, carbon_kg), options.bed) {
            (Some(prior), _) => prior,
            (None, None) => return Err(Error::NoCampaign),
            (None, Some(bed)) => {
                let bed = BedDescription { carbon_kg: carbon_kg.unwrap_or(bed.carbon_kg), ..bed };
                Prior::described(&bed, share, &self.peers).ok_or(Error::TooShallow(options.target))?
            }
        };
        Ok(Setup { method: options.method, tree: self.tree.clone(), prior, limits: Vec::new() })
    }

    /// What other shops can learn from this one, if it has campaigns of its own.
    pub fn as_peer(&self) -> Option<Peer> {
        let bed = self.options.bed;
        Some(Peer {
            bed,
            curve: Prior::learnt(&self.lessons, self.options.share(), bed.map(|bed| bed.carbon_kg))?.curve,
        })
    }

    fn features(&self) -> &'static [(&'static str, &'static str)] {
        match self.options.method {
            Method::Auto => &FEATURES,
            Method::Paper => &[("the outlet", "")],
        }
    }

    /// The tree, in plain words.
    pub fn rules(&self) -> Vec<String> {
        let mut rules = self.tree.rules(self.features());
        rules.push(match self.options.method {
            Method::Auto => "Otherwise keep. Once said, \"replace\" stands until the filter is changed.".to_owned(),
            Method::Paper => "Otherwise keep. Each row is judged alone.".to_owned(),
        });
        rules
    }

    pub fn to_file(&self) -> String {
        FORMAT.write(self)
    }

    pub fn from_file(file: &[u8]) -> Result<Self, modelfile::Error> {
        let model: Self = FORMAT.read(file)?;
        let sound = model.lessons.iter().all(Lesson::is_sound) && model.peers.iter().all(|peer| peer.curve.is_sound());
        if !sound || model.tree.width() > model.features().len() {
            return Err(FORMAT.damaged("its tree or its campaigns make no sense"));
        }
        model.options.check().and_then(|()| model.setup(None)).map_err(|cause| FORMAT.damaged(cause))?;
        Ok(model)
    }
}

impl std::fmt::Display for Model {
    /// One line: what it is, and how it did on campaigns that it was not trained on.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let method = if self.options.method == Method::Paper { "the paper's tree" } else { "auto" };
        write!(f, "{method} for a target of {}%, ", self.options.target)?;
        match (self.lessons.len(), self.peers.len()) {
            (0, 0) => write!(f, "from the bed's description")?,
            (0, peers) => write!(f, "from the bed's description and {peers} other bed(s)")?,
            (campaigns, _) => write!(f, "from {campaigns} campaign(s)")?,
        }
        match crate::stats::mean(self.checks.iter().filter_map(|check| check.accuracy)) {
            Some(accuracy) => write!(f, "; the verdict is right {accuracy:.1}% of the time on held-out campaigns"),
            None => write!(f, "; no campaign could be held out to check it"),
        }
    }
}
