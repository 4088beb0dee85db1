"""The env back ends: MuJoCo tasks, Gymnasium and dm_control."""
