"""What every part of the collector uses: its settings, access rules and own figures."""
