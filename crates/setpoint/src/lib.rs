//! Finds the setpoints at which a plant costs least within its limits.
