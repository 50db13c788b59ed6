"""DomainBed's protocol, and regression gates."""
