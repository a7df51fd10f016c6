"""The steps that turn logs and plans into verdicts, and the engine that runs them."""
