"""Plan an eval, play its cases, score each trace and hand the result on."""
