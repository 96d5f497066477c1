"""Tests of avel."""
