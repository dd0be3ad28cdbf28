"""The read stage: trees and framework arrays become C structs."""
