"""Looks at programs and takes them elsewhere: dumps, checks, profiles and exports. These may import xDSL."""
