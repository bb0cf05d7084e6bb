"""The default model beside untuned boosted trees and logistic regression."""
