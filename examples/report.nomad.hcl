# Runs only on a machine that holds the data set. probes/dataset publishes both attributes.
job "report" {
  constraint {
    attribute = "${attr.dataset.rows}"
    operator  = ">="
    value     = "1000"
  }

  group "report" {
    network {
      port "http" {}
    }

    service {
      name     = "report"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "serve" {
      driver = "raw_exec"

      config {
        command = "python3"
        args    = ["-m", "http.server", "--bind", "${NOMAD_IP_http}", "--directory", "local", "${NOMAD_PORT_http}"]
      }

      template {
        destination = "local/index.html"
        data        = <<-EOT
          The data set has {{ env "attr.dataset.rows" }} rows. It is at {{ env "attr.dataset.path" }}.
        EOT
      }

      resources {
        memory = 64
      }
    }
  }
}
