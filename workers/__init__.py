"""The ndr service: intake, storage, matching workers, the Kafka stream and the command line."""
