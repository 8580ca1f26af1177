description: Each developer's own machine
