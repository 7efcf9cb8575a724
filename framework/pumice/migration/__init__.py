"""`pumice migrate`: reads a cluster of Volcano or Kueue, and plans the switch to Pumice and back. It writes nothing."""
