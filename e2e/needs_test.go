package e2e

import "github.com/wasmark/wasmark/e2e/internal/harness"

// needs lists the tests that `make test-old-servers` cannot run as they are under every server and guarantee.
var needs = map[string]harness.Feature{
	"TestADataFolderOfTheFirstFormatsOpensWhole": harness.EmbeddedBroker,

	"TestForeignSinkIsNotAlteredAndTheCauseGivesTheChange": harness.ExactlyOnce,
	"TestExactlyOnceIsRefusedOnTheServerWithBrokenBatches": harness.ExactlyOnce,
	"TestExactlyOnceRunsOnTheNextServer":                   harness.ExactlyOnce,
	"TestServerTooOldForAtomicBatchesStopsExactlyOnce":     harness.ExactlyOnce,
	"TestDoctorNamesEachPermissionThatIsTakenAway":         harness.ExactlyOnce,
	"TestSpilledStateGivesTheSameResults":                  harness.ExactlyOnce,

	// These count on each result being sent once.
	"TestTheSecondDay":                               harness.ExactlyOnce,
	"TestPackedResults":                              harness.ExactlyOnce,
	"TestPacksAreTheSameAfterKills":                  harness.ExactlyOnce,
	"TestRecompute":                                  harness.ExactlyOnce,
	"TestARecomputeOutlivesItsHost":                  harness.ExactlyOnce,
	"TestThePostgresExampleOutlivesKills":            harness.ExactlyOnce,
	"TestTheBucketHasEachKeysNewestWindowAfterKills": harness.AcknowledgedResults,

	// These apply files that the harness does not change.
	"TestCommands/chain":                       harness.Chains,
	"TestCamerasExample":                       harness.ExactlyOnce,
	"TestCookbookGivesTheSameResultsOnABroker": harness.ExactlyOnce,
	"TestCandlesExampleFeedsARanking":          harness.Chains,

	"TestABlockedSinkIsNotTakenForIdleness":                    harness.AcknowledgedResults,
	"TestAFullSinkCanBeEmptiedWhileItsPipelineIsPaused":        harness.AcknowledgedResults,
	"TestFullSinkStopsTheReadingUntilThereIsRoom":              harness.AcknowledgedResults,
	"TestStatusCountsOnlyTheResultsThatTheSinkHas":             harness.ExactlyOnce,
	"TestSinkThatGoesBackPastEveryCheckpointStopsThePipeline":  harness.AcknowledgedResults,
	"TestAFixGoesOnWithTheWindowsOfAPluginThatCrashedInFinish": harness.AcknowledgedResults,
	"TestDeletedSinkIsWaitedFor":                               harness.AcknowledgedResults,
	"TestSwapsUnderLoadLoseAndRepeatNothing":                   harness.AcknowledgedResults,
	"TestADenialNamesItsSubjectAndEndsWhenItIsGranted/result":  harness.AcknowledgedResults,
	"TestADenialNamesItsSubjectAndEndsWhenItIsGranted/marker":  harness.ExactlyOnce,

	// These kill a host as soon as a result is stored, and depend on its being counted.
	"TestRestartDoesNotForgetTheWatermark/from_the_input": harness.CountedResults,
	"TestNoDuplicateAfterTheDedupeWindow":                 harness.CountedResults,
	"TestInputDeletedBeforeARecoveryStopsThePipeline":     harness.CountedResults,
	"TestTheHostsOwnMessagesInASourceAreNoRecords":        harness.ExactlyOnce,
}
