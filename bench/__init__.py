"""Speed and memory, each figure beside a peer that is measured in the same run."""
